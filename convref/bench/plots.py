"""Pictures of a run: bars for each layer, and a roofline."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .results import Results

# The colour-blind-safe palette of Okabe and Ito for the backends, greys for the direct
# peers, and brown for ncnn.
COLOURS = {
    "numpy": "#56b4e9",
    "cython": "#009e73",
    "numba": "#d55e00",
    "jax": "#cc79a7",
    "torch": "#222222",
    "torch-nhwc": "#777777",
    "onnxruntime": "#bbbbbb",
    "ncnn": "#8c6d31",
}
OTHER_COLOURS = ("#e69f00", "#0072b2", "#f0e442")


def draw(results: Results) -> Figure:
    """Return one figure: forward speed, gradient speed, and the forward pass on a roofline."""
    figure = Figure(figsize=(10, 12), layout="constrained")
    top, middle, bottom = figure.subplots(3)
    forward = _speeds(results, ("forward", "prepared"))
    others = [name for name in forward if name not in COLOURS]
    colours = COLOURS | {
        name: OTHER_COLOURS[i % len(OTHER_COLOURS)] for i, name in enumerate(others)
    }
    _bars(top, "Forward, prepared where a library can", results, forward, colours)
    _bars(middle, "Gradients: dx, dw and db", results, _speeds(results, ("gradients",)), colours)
    _roofline(bottom, results, forward, colours)
    handles, labels = top.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=5, frameon=False)
    machine = results.machine
    figure.suptitle(f"{machine.processor}, {machine.threads} threads, float32", parse_math=False)
    return figure


def _speeds(results: Results, tasks: tuple[str, ...]) -> dict[str, dict[str, float]]:
    """Return GFLOP/s by contender and layer, from the last of the tasks that each one ran."""
    speeds: dict[str, dict[str, float]] = {}
    for task in tasks:
        for record in results.records:
            if record.task == task and record.gflops and not (record.estimated or record.extra):
                speeds.setdefault(record.contender, {})[record.subject] = record.gflops
    return speeds


def _bars(
    axes: Any,
    title: str,
    results: Results,
    speeds: dict[str, dict[str, float]],
    colours: dict[str, str],
) -> None:
    names = [layer.name for layer in results.layers]
    width = 0.85 / max(len(speeds), 1)
    for number, (contender, by_layer) in enumerate(speeds.items()):
        places = np.arange(len(names)) + (number - (len(speeds) - 1) / 2) * width
        heights = [by_layer.get(name, 0) for name in names]
        axes.bar(places, heights, width, label=contender, color=colours[contender])
    if results.machine.peak_gflops:
        axes.axhline(results.machine.peak_gflops, color="black", ls=":", label="measured peak")
    axes.set_xticks(range(len(names)), names, rotation=25, ha="right")
    axes.set(title=title, ylabel="GFLOP/s")


def _roofline(
    axes: Any, results: Results, speeds: dict[str, dict[str, float]], colours: dict[str, str]
) -> None:
    intensity = {layer.name: layer.intensity for layer in results.layers}
    for contender, by_layer in speeds.items():
        places = [intensity[name] for name in by_layer]
        axes.scatter(places, list(by_layer.values()), s=22, color=colours[contender])
    peak, stream = results.machine.peak_gflops, results.machine.stream_gigabytes
    if peak and stream:
        span = np.geomspace(min(intensity.values()) / 2, max(intensity.values()) * 2, 200)
        axes.plot(span, np.minimum(peak, stream * span), color="black", ls=":")
    axes.set(xscale="log", yscale="log", ylabel="GFLOP/s", xlabel="operations per byte")
    axes.set_title("Roofline of the forward pass: memory limits the left, arithmetic the right")
