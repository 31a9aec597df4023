"""`convref check`: the checker on a file, a module or a backend, in a child process."""

import os
import sys
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Annotated, cast

import typer

from .options import parse_names, parse_only
from .output import EXIT_DISAGREEMENT, one_line_errors, print_json, progress, say

if TYPE_CHECKING:
    from ..testing.isolation.isolated import IsolatedRun

SHOWN_LINES = 10  # of what the checked code printed

CODE_HELP = "FILE.py:NAME, MODULE:NAME, LIBRARY.so:NAME for compiled code, or a backend's name."
GRADIENT_HELP = "A function (x, w, dy, ...) -> (dx, dw, db), named in the same way; or autograd."
OP_HELP = "The operation, such as softmax. The default is convolve, or all for a backend."
SKIP_HELP = "Leave out features, such as groups, nan or db; repeat or use commas."
INCLUDE_HELP = "Add features, such as same or asymmetric; repeat or use commas."
REQUIRE_HELP = "Features that must be tested, such as stride or dw; repeat or use commas."
ARRAYS_HELP = "What the code takes and returns: numpy, torch or jax."
TERMS_HELP = "Leave out cases with more multiplications than this."
ACCURACY_HELP = "componentwise, or normwise for Winograd and FFT. A backend declares its own."
ONLY_HELP = (
    "The shapes that the code supports, such as kernel=3 or 'channels=range(8,129,8)'; repeat."
)
LAYOUT_HELP = "The axes of x and y, such as NHWC."
DTYPE_HELP = "Such as bfloat16 or int8, in place of the usual ones; repeat or use commas."
ROUNDING_HELP = "The rounding that --op convolve_quantized must follow, such as tflite-double."
SECONDS_HELP = "Search generated cases for this long, in place of a fixed number of them."
TIMEOUT_HELP = "The time allowed for the import, and for each call."


def check(
    code: Annotated[str, typer.Argument(metavar="CODE", help=CODE_HELP)],
    gradient: Annotated[str | None, typer.Option(metavar="CODE", help=GRADIENT_HELP)] = None,
    op: Annotated[str | None, typer.Option(metavar="NAME", help=OP_HELP)] = None,
    ndim: Annotated[
        int | None,
        typer.Option(metavar="N", help="The number of spatial axes: 2, or that of --layout."),
    ] = None,
    only: Annotated[list[str] | None, typer.Option(metavar="FIELD=VALUES", help=ONLY_HELP)] = None,
    layout: Annotated[str | None, typer.Option(metavar="AXES", help=LAYOUT_HELP)] = None,
    kernel_layout: Annotated[
        str | None, typer.Option(metavar="AXES", help="The axes of w, such as HWIO.")
    ] = None,
    activation: Annotated[
        str | None, typer.Option(metavar="NAME", help="relu, tanh or sigmoid, after the bias.")
    ] = None,
    dtype: Annotated[list[str] | None, typer.Option(metavar="NAME", help=DTYPE_HELP)] = None,
    accumulate: Annotated[
        str, typer.Option(metavar="DTYPE", help="The narrowest format allowed for sums.")
    ] = "float32",
    multiply: Annotated[
        str | None, typer.Option(metavar="tf32", help="Allow TF32 in float32 products.")
    ] = None,
    rounding: Annotated[str | None, typer.Option(metavar="NAME", help=ROUNDING_HELP)] = None,
    skip: Annotated[list[str] | None, typer.Option(metavar="FEATURE", help=SKIP_HELP)] = None,
    include: Annotated[list[str] | None, typer.Option(metavar="FEATURE", help=INCLUDE_HELP)] = None,
    require: Annotated[list[str] | None, typer.Option(metavar="FEATURE", help=REQUIRE_HELP)] = None,
    arrays: Annotated[str, typer.Option(metavar="KIND", help=ARRAYS_HELP)] = "numpy",
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where those arrays go, such as cuda.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Chooses values and shapes.")] = 0,
    max_terms: Annotated[float | None, typer.Option(metavar="N", help=TERMS_HELP)] = None,
    seconds: Annotated[float | None, typer.Option(metavar="N", help=SECONDS_HELP)] = None,
    accuracy: Annotated[str | None, typer.Option(metavar="MODEL", help=ACCURACY_HELP)] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help=TIMEOUT_HELP)] = 30,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Test anyone's convolution, and show the smallest case that fails.

    The exit status is 0 if it passes, 2 for bad usage, and 1 if it fails, crashes, hangs, does not
    import, or is incomplete.
    """
    from ..testing.isolation.isolated import check_isolated
    from ..testing.settings import Settings

    # Most cases are too small for BLAS's threads, which would spin on the core that draws them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with one_line_errors():
        settings = Settings(
            gradient="autograd" if gradient == "autograd" else None,
            op=op,
            ndim=cast(int, ndim),
            only=parse_only(only),
            layout=layout,
            kernel_layout=kernel_layout,
            activation=activation,
            dtype=parse_names(dtype),
            accumulate=accumulate,
            multiply=multiply,
            rounding=rounding,
            skip=parse_names(skip),
            include=parse_names(include),
            require=parse_names(require),
            arrays=arrays,
            device=device,
            seed=seed,
            max_terms=max_terms,
            seconds=seconds,
            accuracy=accuracy,
        )
        on_timeout = partial(say, f"Stopped the code after --timeout {timeout:g}.", stderr=True)
        gradient = None if settings.gradient else gradient
        with progress() if seconds or sys.stderr.isatty() else nullcontext(lambda *_: None) as show:
            run = check_isolated(code, gradient, settings, timeout, on_timeout, show)
    if as_json:
        print_json(run.report.to_dict() | {"load_error": run.load_error, "output": run.output})
    else:
        _print_run(run)
    if not run.report.passed:
        raise typer.Exit(EXIT_DISAGREEMENT)


def _print_run(run: "IsolatedRun") -> None:
    if run.output.strip():
        say("The last that the code printed:", stderr=True)
        for line in run.output.rstrip().splitlines()[-SHOWN_LINES:]:
            say(f"| {line}", stderr=True)  # the bar keeps it from passing for a verdict
    for line in str(run.report).split("\n"):
        say(line)
    if run.load_error is not None:
        say(f"On import: {run.load_error}")
