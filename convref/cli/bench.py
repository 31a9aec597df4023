"""`convref bench`: time the backends beside PyTorch, ONNX Runtime and ncnn."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .options import (
    BackendsOption,
    DilationOption,
    GroupsOption,
    JsonOption,
    PaddingOption,
    StrideOption,
    parse_names,
    parse_padding,
    parse_per_axis,
    parse_shape,
)
from .output import EXIT_DISAGREEMENT, one_line_errors, print_json, progress, say

if TYPE_CHECKING:
    from ..bench import Layer

NAMES_HELP = (
    "Built-in layers such as resnet-56, elementwise, overheads or filters, as by default. "
    "Or the suites networks, everyday, small-operations, winograd-layers and opencv. Or all."
)
X_HELP = "Time a layer of your own, whose input has this shape, as in 8,64,56,56."
W_HELP = "The shape of that layer's weights, as in 64,64,3,3."
PLOT_HELP = "Draw bars per layer and a roofline in this .png, .svg or .pdf file."
PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def bench(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help=NAMES_HELP)] = None,
    x_shape: Annotated[str | None, typer.Option("--x", metavar="SHAPE", help=X_HELP)] = None,
    w_shape: Annotated[str | None, typer.Option("--w", metavar="SHAPE", help=W_HELP)] = None,
    stride: StrideOption = "1",
    padding: PaddingOption = "0",
    dilation: DilationOption = "1",
    groups: GroupsOption = 1,
    backend: BackendsOption = None,
    threads: Annotated[int | None, typer.Option(metavar="N", help="For every library.")] = None,
    rounds: Annotated[int, typer.Option(metavar="N", help="Turns that each call takes.")] = 5,
    plot: Annotated[Path | None, typer.Option(metavar="PATH", help=PLOT_HELP)] = None,
    as_json: JsonOption = False,
) -> None:
    """Verify and time the backends beside the peers: torch, torch-nhwc, onnxruntime and ncnn.

    The exit status is 0 if every result is right, 1 if one is wrong, and 2 for bad input.
    """
    from ..bench import LAYERS
    from ..bench.launch import PARTS, SUITES, Request, default_threads, run_benchmark
    from .bench_report import print_results

    with one_line_errors():
        own = _own_layer(x_shape, w_shape, stride, padding, dilation, groups)
        known = [*LAYERS, *PARTS, *SUITES]
        chosen = parse_names(names) or ([] if own else [*LAYERS, *PARTS])
        chosen = known if chosen == ["all"] else chosen
        for name in chosen:
            if name not in known:
                raise ValueError(f"nothing is named {name!r}; there are {', '.join(known)}")
        request = Request(
            layers=[LAYERS[name] for name in chosen if name in LAYERS] + own,
            parts=[name for name in chosen if name not in LAYERS],
            contenders=parse_names(backend),
            threads=default_threads() if threads is None else threads,
            rounds=rounds,
        )
        if plot is not None:
            _check_plot(plot, bool(request.layers))
        try:
            with progress() as show_progress:
                results = run_benchmark(request, show_progress)
        except ChildProcessError as error:
            say(f"convref: {error}", stderr=True)
            raise typer.Exit(EXIT_DISAGREEMENT) from None

    if as_json:
        print_json(asdict(results))
    else:
        print_results(results)
    if plot is not None:
        from ..bench.plots import draw

        with one_line_errors(OSError):
            draw(results).savefig(plot)
    if any(record.problem for record in results.records):
        raise typer.Exit(EXIT_DISAGREEMENT)


def _own_layer(
    x_shape: str | None, w_shape: str | None, stride: str, padding: str, dilation: str, groups: int
) -> list["Layer"]:
    from ..bench import Layer

    if x_shape is None or w_shape is None:
        if (x_shape, w_shape, stride, padding, dilation, groups) != (None, None, "1", "0", "1", 1):
            raise ValueError("a layer of your own needs both --x and --w")
        return []
    shapes = parse_shape("--x", x_shape), parse_shape("--w", w_shape)
    if len(shapes[0]) != len(shapes[1]):
        raise ValueError(f"--x {x_shape} and --w {w_shape} need as many axes as each other")
    steps = parse_per_axis("--stride", stride), parse_per_axis("--dilation", dilation)
    return [Layer("own", *shapes, steps[0], parse_padding(padding), steps[1], groups)]


def _check_plot(path: Path, has_layers: bool) -> None:
    """Refuse now what would otherwise fail after minutes of timing."""
    from importlib.util import find_spec

    if not has_layers:
        raise ValueError("--plot draws layers, and none is chosen")
    if path.suffix.lower() not in PLOT_SUFFIXES or path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"--plot {path} must be a .png, .svg or .pdf file in a folder that exists")
    if not find_spec("matplotlib"):
        raise ValueError("--plot needs Matplotlib: pip install matplotlib")
