"""This project's speed goals, and how a run stands against them.

    convref bench --json > run.json
    python benchmarks/goals.py run.json

All are ratios within one run of two threads, apart from a few overheads.
"""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from convref.bench.contenders import TUNED_BACKEND
from convref.bench.filters import FFT_BACKEND, NDIMAGE, PHOTO, SIGNAL
from convref.bench.peers import PEERS, TORCH
from convref.bench.results import ELEMENTWISE, FILTER, OVERHEAD, Results

Times = dict[str, float]

SAVED = Path(__file__).with_name("bench.json")
HEADLINES = {
    "Forward pass, over PyTorch in NCHW": "numba forward: speed over torch",
    "Gradients, over PyTorch in NCHW": "numba gradients: speed over torch",
    "Prepared forward pass, over the fastest peer": "numba prepared: speed over the fastest peer",
    "The same, on the worst layer": "numba prepared: the same, worst layer",
    "`winograd` on three dense 3×3 layers, over the fastest peer": (
        "winograd prepared, dense 3x3: speed over the fastest peer"
    ),
}
DENSE_3X3 = ("cifar-3x3", "resnet-56", "resnet-14")


class Goal(NamedTuple):
    """A figure from one run, beside its goal.

    Attributes:
        relation: `">="` or `"<="`: which side of the goal the figure should be on.
        unit: `"x"`, `"us"` or `"s"`.
    """

    what: str
    measured: float
    relation: str
    goal: float
    unit: str = "x"

    @property
    def met(self) -> bool:
        return self.measured >= self.goal if self.relation == ">=" else self.measured <= self.goal


def goals(results: Results) -> list[Goal]:
    """Return each goal that the run has the figures for."""
    overheads = _overhead_goals(results.times(OVERHEAD, TUNED_BACKEND))
    return [*_layer_goals(results), *overheads, *_other_goals(results)]


def fastest_peer(results: Results) -> Times:
    """Return, for each layer, the best forward time of any peer."""
    best: Times = {}
    for peer in PEERS:
        for name, seconds in (
            results.times("forward", peer) | results.times("prepared", peer)
        ).items():
            best[name] = min(seconds, best.get(name, seconds))
    return best


def _layer_goals(results: Results) -> Iterator[Goal]:
    times, best, tuned = results.times, fastest_peer(results), TUNED_BACKEND
    prepared = times("prepared", tuned)
    yield from _ratio("numba prepared: speed over the fastest peer", best, prepared, ">=", 1.0)
    yield from _ratio("numba prepared: the same, worst layer", best, prepared, ">=", 0.7, min)
    for backend, task, goal in (
        (tuned, "forward", 1.0),
        (tuned, "gradients", 1.2),
        ("cython", "forward", 0.7),
        ("cython", "gradients", 0.7),
        ("numpy", "forward", 0.5),
        ("numpy", "gradients", 0.5),
        ("jax", "forward", 0.4),
    ):
        what = f"{backend} {task}: speed over torch"
        yield from _ratio(what, times(task, TORCH), times(task, backend), ">=", goal)
    for task in ("forward", "gradients"):
        what = f"jax {task}: time over torch, worst layer"
        yield from _ratio(what, times(task, "jax"), times(task, TORCH), "<=", 20, max)
    yield from _ratio("numba nhwc: time over nchw", times("nhwc", tuned), prepared, "<=", 1.8)
    what = "numba float64: time over float32"
    yield from _ratio(what, times("float64", tuned), prepared, "<=", 2.3)
    what = "numba elementwise: speed over numpy, worst"
    yield from _ratio(what, times(ELEMENTWISE, "numpy"), times(ELEMENTWISE, tuned), ">=", 1.0, min)


def _overhead_goals(times: Times) -> Iterator[Goal]:
    for subject, goal, unit, scale in (
        ("tiny, forward", 30, "us", 1e6),
        ("tiny, prepared", 15, "us", 1e6),
        ("first result, cold", 10, "s", 1),
        ("first result, cached", 1.5, "s", 1),
    ):
        if subject in times:
            yield Goal(f"numba {subject}", times[subject] * scale, "<=", goal, unit)
    for subject, baseline, goal in (
        ("import convref", "import numpy", 1.5),
        ("ten times the batch, forward", "small, forward", 12),
        ("ten times the image, forward", "small, forward", 12),
    ):
        if subject in times and baseline in times:
            what = f"{subject}: time over {baseline.removesuffix(', forward')}"
            yield Goal(what, times[subject] / times[baseline], "<=", goal)


def _other_goals(results: Results) -> Iterator[Goal]:
    def among(times: Times, subjects: Iterable[str]) -> Times:
        return {subject: times[subject] for subject in subjects if subject in times}

    what, times = "apply_filter: speed over scipy.ndimage", results.times
    photo = among(times(FILTER, TUNED_BACKEND), [PHOTO])
    yield from _ratio(what, times(FILTER, NDIMAGE), photo, ">=", 3)

    what = "winograd prepared, dense 3x3: speed over the fastest peer"
    best, winograd = fastest_peer(results), times("prepared", "winograd")
    yield from _ratio(what, among(best, DENSE_3X3), among(winograd, DENSE_3X3), ">=", 1.8)
    for subject, seconds in times(FILTER, FFT_BACKEND).items():
        if all(subject in times(FILTER, name) for name in SIGNAL):
            fastest = min(times(FILTER, name)[subject] for name in SIGNAL)
            yield Goal(f"fft, {subject}: speed over scipy.signal", fastest / seconds, ">=", 1)


def _ratio(
    what: str,
    above: Times,
    below: Times,
    relation: str,
    goal: float,
    combine: Callable[[Iterable[float]], float] = geometric_mean,
) -> Iterator[Goal]:
    """Yield a goal only if both sides have every subject: a partial mean could flatter."""
    if above and above.keys() == below.keys():
        yield Goal(what, combine(above[name] / below[name] for name in above), relation, goal)


def headline(results: Results) -> str:
    """Return the README's table."""
    figures = {goal.what: goal.measured for goal in goals(results)}
    rows = [f"| {label} | {figures[what]:.2f}× |" for label, what in HEADLINES.items()]
    return "\n".join(["| | Speed |", "|---|--:|", *rows])


def load(path: Path = SAVED) -> Results:
    """Load a saved run. The default is the project's own."""
    return Results.from_dict(json.loads(path.read_text(encoding="utf-8")))


if __name__ == "__main__":
    run = load(*map(Path, sys.argv[1:]))
    for each in goals(run):
        figures = f"{each.measured:6.3g} {each.unit:2} {each.relation} {each.goal:<5g}"
        print(f"{each.what:64} {figures} {'met' if each.met else 'MISSED'}")
