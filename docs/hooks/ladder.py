"""A MkDocs hook that writes the course's tables of speed from saved measurements.

`<!-- ladder: NAME -->` lists the backends up to NAME, and `<!-- steps -->` the steps of chapter 9.
"""

import json
import re

from benchmarks import RESULTS, SAVED, table
from convref.bench import Results

RUNGS = ("naive", "numpy", "cython", "numba", "jax", "winograd", "fft")
FEWER_MULTIPLICATIONS = {"winograd", "fft"}
TORCH_LAYOUTS = ("torch", "torch-nhwc")


def on_page_markdown(markdown, **_):
    markdown = re.sub(r"<!-- ladder: (\w+) -->", lambda mark: ladder(mark[1]), markdown)
    return re.sub(r"<!-- steps -->", lambda _: steps(), markdown)


def ladder(last, results=RESULTS):
    if last not in RUNGS:
        raise ValueError(f"the ladder has no rung {last!r}: only {', '.join(RUNGS)}")
    names = RUNGS[: RUNGS.index(last) + 1]
    speeds = {name: speed for name in names if (speed := mean_speed(results, name))}
    labels = {name: f"**`{name}`**" if name == last else f"`{name}`" for name in speeds}
    rows = [[labels[name], *cells(speed, results)] for name, speed in speeds.items()]
    if torch := max(mean_speed(results, name) or 0 for name in TORCH_LAYOUTS):
        rows.append(["PyTorch", *cells(torch, results)])

    note = (
        f"The forward pass in float32 on {results.machine.threads} threads: the geometric mean "
        f"over the {len(results.layers)} layers of the [benchmark](../reference/benchmarks.md), "
        f"on a machine whose peak is {results.machine.peak_gflops:.0f} GFLOP/s. `naive` is "
        "estimated from a sample. PyTorch is shown in the faster of its two layouts."
    )
    if FEWER_MULTIPLICATIONS & speeds.keys():
        note += " Every row counts the direct method's operations, whichever method ran."
        note += " `winograd` runs the direct kernel where it would not win."
    return table(["Backend", "GFLOP/s", "Share of peak"], rows) + "\n\n" + note


def steps():
    results = Results.from_dict(json.loads((SAVED / "steps.json").read_text()))
    rows, before = [], None
    for number, record in enumerate(results.records, start=1):
        gain = f" ({figure(record.gflops / before)}×)" if before else ""
        speed, share = cells(record.gflops, results)
        rows.append([f"{number}\\. {record.contender}", speed + gain, share])
        before = record.gflops
    machine, (layer,) = results.machine, results.layers
    note = (
        f"The layer `{layer.name}` in float32 on an {machine.processor} with "
        f"{machine.vector_bits}-bit vectors. The peak, {machine.peak_gflops:.0f} GFLOP/s, is that "
        f"of {machine.threads} threads, and all steps but the last use one. The gain is over the "
        "step before."
    )
    return table(["Step", "GFLOP/s (gain)", "Share of peak"], rows) + "\n\n" + note


def mean_speed(results, name):
    return results.mean_gflops("prepared", name) or results.mean_gflops("forward", name)


def cells(gflops, results):
    return figure(gflops), f"{figure(100 * gflops / results.machine.peak_gflops)}%"


def figure(number):
    return f"{number:.0f}" if number >= 10 else f"{number:.2g}"
