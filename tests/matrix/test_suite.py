"""Every registered backend × operation × dtype × case of the suite, against naive.

To keep `make test` short, the backends that are slowest here get a share of the shapes.
FULL_MATRIX=1 gives them all. `make test-slow` sets it.
"""

import os
from collections import defaultdict
from dataclasses import replace

import pytest

import convref
from convref.testing.cases.case import CONVOLUTIONS
from convref.testing.running.suite import checks

DTYPES = ("float32", "float64")
SLOWEST = ("naive", "jax", "winograd", "fft")
OTHER_RANKS = (1, 3, 4)
NAIVE_WORK = 10_000  # terms; larger cases are for tiles and threads, and naive has neither


def by_shape(some_checks):
    """Group the checks that make the same call, but for their values and dtype."""
    groups = defaultdict(list)
    for check in some_checks:
        shape = replace(check.case, data="reals", dtype="float32", memory="contiguous", seed=0)
        groups[shape].append(check)
    return list(groups.values())


def exact_checks(ndim):
    return (check for check in checks(CONVOLUTIONS, ndim=ndim) if check.case.data == "integers")


# Two axes get the whole suite. The other ranks share its shapes out, a third to each.
SUITE = by_shape(checks())
RANKS = [
    group
    for turn, ndim in enumerate(OTHER_RANKS)
    for group in by_shape(exact_checks(ndim))[turn :: len(OTHER_RANKS)]
]


def a_share():
    """Thin out the tile edges, generated shapes and other ranks, and let the dtypes take turns."""
    named, series = [], []
    for group in SUITE:
        label = group[0].label
        (series if label.startswith("generated") or label.endswith("wide") else named).append(group)
    for turn, group in enumerate(named + series[::11] + RANKS[::11]):
        probed = any(check.case.data == "probe" for check in group)  # these keep both dtypes
        yield [check for check in group if probed or check.case.dtype == DTYPES[turn % 2]]


def checks_for(name):
    groups = SUITE + RANKS
    if name in SLOWEST and not os.environ.get("FULL_MATRIX"):
        groups = a_share()
    chosen = [check for group in groups for check in group]
    if name == "naive":
        return [c for c in chosen if not c.case.is_convolution or c.case.work <= NAIVE_WORK]
    return chosen


MATRIX = [
    pytest.param(name, check, id=f"{name}-{check.name}")
    for name in convref.backend_names()
    for check in checks_for(name)
]


@pytest.mark.parametrize(("be", "check"), MATRIX, indirect=["be"])
def test_backend(certify, check):
    certify(check)
    if check.case.operation == "convolve":
        certify(replace(check, case=replace(check.case, prepared=True)))
