"""Which cells each result reads, along one axis.

The forward pass and dx are both a *target* computed from a *source*: y from x, or dx from dy. Along
an axis, neighbouring targets mostly have the same taps, and differ only near the ends, where some
taps land on padding. With three taps and padding 1 there are three *classes* of target:

    target   0      1  2  3  4    5
    taps     1 2    0 1 2         0 1

No class has a tap on padding, so padding costs neither a copy nor any arithmetic. With a stride,
only every so-many-th tap reaches a cell of dx, which makes more classes of the same kind.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from convref import Geometry
from convref.dtypes import Array
from convref.geometry import ceil_div


class AxisClass(NamedTuple):
    """Evenly spaced targets that have the same taps.

    Attributes:
        first: The first target.
        count: How many there are.
        taps: Their taps.
        cells: The source's cell under each tap, at the first target.
        masks: With vectors along the axis, the lanes of each tap that land inside the source.
        mask: Likewise, the lanes that are inside the target.
    """

    first: int
    count: int
    taps: Array
    cells: Array
    masks: Array
    mask: int


class Axis(NamedTuple):
    """The sizes along one axis. A `backward` one has dx as its target."""

    targets: int
    sources: int
    taps: int
    stride: int
    dilation: int
    before: int
    backward: bool

    @property
    def steps(self) -> tuple[int, int]:
        """From one target of a class to the next: in the target, and in the source."""
        return (self.stride, 1) if self.backward else (1, self.stride)

    @property
    def phases(self) -> int:
        """The classes that a stride makes, however much the source is padded."""
        return min(self.steps[0], self.targets)

    def most_ends(self, lanes: int) -> int:
        """Return a bound on the classes in one phase, without finding them."""
        ends = [
            min(ceil_div(cells, self.steps[1] * lanes), 2 * self.taps) for cells in self.margins
        ]
        return min(1 + sum(ends) + (lanes > 1), self.targets)

    @property
    def margins(self) -> tuple[int, int]:
        """How far the taps reach before the source's first cell, and past its last."""
        reach = (self.taps - 1) * self.dilation
        if self.backward:
            lowest = ceil_div(self.before - reach, self.stride)
            highest = (self.targets - 1 + self.before) // self.stride
        else:
            lowest, highest = -self.before, (self.targets - 1) * self.stride + reach - self.before
        return max(-lowest, 0), max(highest + 1 - self.sources, 0)

    def padded(self) -> "Axis":
        """Return this for a source that has its margins added as zeros."""
        shift = self.margins[0] * (self.stride if self.backward else -1)
        return self._replace(sources=self.sources + sum(self.margins), before=self.before + shift)

    def classes(self, lanes: int = 1) -> Iterator[AxisClass]:
        """Yield the classes. With several lanes, their targets are whole vectors of targets."""
        (target_step, source_step), taps = self.steps, np.arange(self.taps)
        for phase in range(self.phases):
            count = ceil_div(self.targets - phase, target_step)
            if self.backward:
                cells, missed = np.divmod(phase + self.before - taps * self.dilation, self.stride)
                reaching, cells = taps[missed == 0], cells[missed == 0]
            else:
                reaching, cells = taps, taps * self.dilation - self.before
            # Each tap is inside the source from one target up to another. A class ends at each.
            starts = np.clip(-(cells // source_step), 0, count)
            stops = np.clip(-((cells - self.sources) // source_step), 0, count)
            ends = {0, count, *starts.tolist(), *stops.tolist()}
            ends = {end // lanes for end in ends} | {ceil_div(end, lanes) for end in ends}
            for start, stop in pairwise(sorted(ends)):
                at = start * lanes
                masks = _masks(starts - at, stops - at, lanes, source_step)
                has, inside = masks != 0, int(_masks(0, count - at, lanes, target_step))
                its_cells = cells[has] + at * source_step
                yield AxisClass(
                    phase + at * target_step,
                    stop - start,
                    reaching[has],
                    its_cells,
                    masks[has],
                    inside,
                )


def axes_of(g: Geometry, backward: bool) -> tuple[Axis, ...]:
    """Return the axes of the forward pass or of dx. A last one without taps joins the one before."""
    sizes = (g.input_size, g.output_size) if backward else (g.output_size, g.input_size)
    befores = [before for before, _ in g.padding]
    axes = [
        Axis(*each, backward) for each in zip(*sizes, g.kernel_size, g.stride, g.dilation, befores)
    ]
    while len(axes) > 1 and axes[-2].stride == 1 and _is_plain(axes[-1]):
        length, (targets, sources, taps, _, dilation, before, _) = axes.pop().targets, axes.pop()
        axes.append(
            Axis(
                targets * length,
                sources * length,
                taps,
                1,
                dilation * length,
                before * length,
                backward,
            )
        )
    return tuple(axes)


def _is_plain(axis: Axis) -> bool:
    return (axis.taps, axis.stride, axis.before, axis.targets) == (1, 1, 0, axis.sources)


def _masks(starts: Array | int, stops: Array | int, lanes: int, step: int) -> Array:
    """Set bit `lane * step` for the lanes from each start up to each stop."""
    below = np.cumsum([0, *[1 << lane * step for lane in range(lanes)]])
    return np.maximum(below.take(stops, mode="clip") - below.take(starts, mode="clip"), 0)
