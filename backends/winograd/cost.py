"""Which patch size is fastest, if any beats the direct kernel.

Costs are in multiply-adds of vectors. They follow the shapes alone, so results do not depend on the
layout or on the threads.
"""

from dataclasses import replace
from functools import lru_cache
from itertools import product
from math import hypot, inf, prod
from typing import Literal

import numpy as np

from convref import Geometry
from convref.geometry import Shape, ceil_div

from ..numba_direct.axes import Axis
from ..numba_direct.problem import Problem, plain_problem, pose, speed
from ..numba_direct.weights import cut_into_panels
from .matrices import POINTS, growth
from .patches import MOST_AXES, block_of, channels_at_once, entries

Task = Literal["y", "prepared", "dx", "dw"]

MOST_GROWTH = 1.001 * growth(4, 3) ** 2  # F(4×4, 3×3) sets the normwise bound
MOST_ENTRIES = 128
SPARE_NUMBERS = 3 * 2**20  # of scratch, for the transformed filters and again for a block
SHARE_TO_WIN = 0.85  # of the direct kernel's cost, since both are estimates

ENTRY_COST = 7  # of transforming, for each entry
CELL_COST = 10  # of copying to or from the buffer
READ_COST, WRITE_COST = 10, 24  # of filters that are not in cache
CALL_COST = 60_000
TILE_COST = 6  # of starting and ending one vector of sums


@lru_cache(maxsize=1024)
def patch_size(g: Geometry, task: Task) -> Shape | None:
    """Return the targets along each axis of a patch, or None for the direct kernel."""
    if g.ndim > MOST_AXES or set(g.stride) != {1} or prod(g.kernel_size) > MOST_ENTRIES:
        return None
    arguments = replace(g, channels_last=False), task == "dx", np.dtype(np.float32)
    p = plain_problem(*arguments)
    per_axis = [{1} | {m + 3 - taps for m in POINTS if 1 < taps < m + 3} for taps in g.kernel_size]
    costs = {
        m: _cost(p, m, task)
        for m in product(*map(sorted, per_axis))
        if max(m) > 1
        and entries(p, m) <= MOST_ENTRIES
        and prod(map(growth, m, g.kernel_size)) <= MOST_GROWTH
    }
    best = min(costs, key=costs.__getitem__, default=None)
    limit = SHARE_TO_WIN * _direct_cost(pose(*arguments), task) if best else 0
    return best if best and costs[best] < limit else None


def _direct_cost(p: Problem, task: Task) -> float:
    terms = prod(sum(each.size * len(each.taps) for each in axis.classes()) for axis in p.axes)
    pairs = p.groups * p.inputs * p.outputs / p.lanes
    if p.method == "rows":  # whose speed varies more, so give it the benefit of the doubt
        pairs *= 0.75
    packing = 0 if task == "prepared" else p.taps * READ_COST
    return pairs * (p.batch * terms / speed(p, p.method) + packing)


def _cost(p: Problem, m: Shape, task: Task) -> float:
    panels, channels = cut_into_panels(p), channels_at_once(p, task == "dw")
    box, region = block_of(p, m, task == "dw")
    filters = entries(p, m) * p.inputs * panels.total * panels.width
    w = p.groups * p.outputs * p.inputs * p.taps
    room = {"prepared": 4 * w + SPARE_NUMBERS, "dw": inf}.get(task, w + SPARE_NUMBERS)
    block = (prod(region) + entries(p, m) * prod(box) // prod(m)) * (channels + 2 * panels.width)
    if filters > room or block > SPARE_NUMBERS // 2:
        return inf

    blocks = prod(map(ceil_div, [p.batch, *[axis.targets for axis in p.axes]], box))
    patches = p.batch * prod(map(_patches, m, p.axes))
    sums = panels.total * panels.width / p.lanes  # vectors of output channels, and of input ones
    values = p.groups * ceil_div(p.inputs, p.lanes)
    if task == "dw":  # whose items each transform what they need
        sums, values = sums * ceil_div(p.inputs, channels), values * panels.per_group
    products = patches * filters / p.lanes * (1.5 if panels.width == p.lanes else 1)
    transforms = patches * entries(p, m) * (ENTRY_COST * (values + sums) + TILE_COST * sums)
    copies = CELL_COST * blocks * (prod(region) * values + prod(box) * sums)
    reading = blocks * READ_COST * filters / p.lanes
    writing = (task != "prepared") * WRITE_COST * filters / p.lanes
    return hypot(products, reading) + transforms + copies + writing + CALL_COST


def _patches(m: int, axis: Axis) -> int:
    spans, left = divmod(axis.targets, m * axis.dilation)
    return spans * axis.dilation + min(left, axis.dilation)
