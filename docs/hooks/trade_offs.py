"""A MkDocs hook that draws chapter 11's plots: speed from saved results, and accuracy afresh."""

import io
import json

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from mkdocs.structure.files import File

import convref
from benchmarks import SAVED
from convref.bench import Results

STYLES = {
    "numba": {"label": "direct", "color": "#d55e00", "marker": "o"},
    "winograd": {"label": "Winograd", "color": "#0072b2", "marker": "s"},
    "fft": {"label": "FFT", "color": "#009e73", "marker": "^"},
}
UNIT_ROUNDOFF = 2.0**-24


def on_files(files, config):
    results = Results.from_dict(json.loads((SAVED / "crossover.json").read_text()))
    plots = {
        "kernel": plot(times(results, "kernel"), "One 512×512 image", "kernel size", "ms"),
        "channels": plot(times(results, "channels"), "3×3 on eight 28×28 images", "channels", "ms"),
        "accuracy": plot(errors(), "Error beside one bright column", "its brightness", "roundings"),
    }
    for name, content in plots.items():
        files.append(File.generated(config, f"course/crossover-{name}.png", content=content))
    return files


def times(results, sweep):
    def curve(name):
        seconds = results.times("prepared", name).items()
        return {int(layer.split()[1]): 1e3 * t for layer, t in seconds if layer.startswith(sweep)}

    return {name: curve(name) for name in STYLES}


def errors():
    """The worst error among outputs that do not read the column, over u times their terms' size."""
    rng, wide = np.random.default_rng(0), convref.get_backend("numpy")
    x, w = rng.random((1, 32, 64, 64), np.float32), rng.standard_normal((32, 32, 3, 3), np.float32)
    unaffected = np.abs(np.arange(64) - 30) > 1
    right = wide.convolve(x.astype(float), w, padding=1)
    unit = UNIT_ROUNDOFF * wide.convolve(x.astype(float), np.abs(w), padding=1)
    curves = {name: {} for name in STYLES}
    for brightness in (1, 10, 100, 1_000, 10_000):
        bright = x.copy()
        bright[..., 30] *= brightness
        for name, curve in curves.items():
            y = convref.get_backend(name).convolve(bright, w, padding=1)
            curve[brightness] = (np.abs(y - right) / unit)[..., unaffected].max()
    return curves


def plot(curves, title, across, up):
    figure = Figure(figsize=(4.6, 3.2), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.loglog(list(curve), list(curve.values()), **STYLES[name])
    ticks = list(curves["numba"])
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.minorticks_off()
    low, high = axes.get_ylim()
    if high < 100 * low:  # too few powers of ten to read the axis by
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.set(title=title, xlabel=across, ylabel=up)
    axes.legend(frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    return picture.getvalue()
