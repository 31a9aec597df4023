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
        size: How many there are.
        mask: With vectors along the axis, the lanes that are inside the target.
        taps: Their taps.
        cells: The source's cell under each tap, at the first target.
        masks: The lanes of each tap that land inside the source.
    """

    first: int
    size: int
    mask: int
    taps: Array
    cells: Array
    masks: Array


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
        target_step, source_step = self.steps
        for phase in range(self.phases):
            size, (taps, cells) = ceil_div(self.targets - phase, target_step), self._reach(phase)
            # Each tap is inside the source from one target up to another. A class ends at each.
            starts = np.clip(-(cells // source_step), 0, size)
            stops = np.clip(-((cells - self.sources) // source_step), 0, size)
            ends = {0, size, *starts.tolist(), *stops.tolist()}
            ends = {end // lanes for end in ends} | {ceil_div(end, lanes) for end in ends}
            for start, stop in pairwise(sorted(ends)):
                at = start * lanes
                masks = _masks(starts - at, stops - at, lanes, source_step)
                inside = [each[masks != 0] for each in (taps, cells + at * source_step, masks)]
                mask = int(_masks(0, size - at, lanes, target_step))
                yield AxisClass(phase + at * target_step, stop - start, mask, *inside)

    def _reach(self, target: int) -> tuple[Array, Array]:
        """Return the taps that reach a target, and the cell under each, which may be padding."""
        taps = np.arange(self.taps)
        if not self.backward:
            return taps, target * self.stride + taps * self.dilation - self.before
        cells, missed = np.divmod(target + self.before - taps * self.dilation, self.stride)
        return taps[missed == 0], cells[missed == 0]


def axes_of(g: Geometry, backward: bool) -> tuple[Axis, ...]:
    """Return the axes of the forward pass or of dx."""
    sizes = (g.input_size, g.output_size) if backward else (g.output_size, g.input_size)
    befores = [before for before, _ in g.padding]
    columns = *sizes, g.kernel_size, g.stride, g.dilation, befores, [backward] * g.ndim
    return tuple(map(Axis, *columns))


def merged(separate: tuple[Axis, ...]) -> tuple[Axis, ...]:
    """While the last axis has no taps, join it to the one before, for longer rows."""
    axes = list(separate)
    while len(axes) > 1 and axes[-2].stride == 1 and _is_plain(axes[-1]):
        n, outer = axes.pop().targets, axes.pop()
        outer = outer._replace(targets=outer.targets * n, sources=outer.sources * n)
        axes.append(outer._replace(dilation=outer.dilation * n, before=outer.before * n))
    return tuple(axes)


def _is_plain(axis: Axis) -> bool:
    return (axis.taps, axis.stride, axis.before, axis.targets) == (1, 1, 0, axis.sources)


def _masks(starts: Array | int, stops: Array | int, lanes: int, step: int) -> Array:
    """Set bit `lane * step` for the lanes from each start up to each stop."""
    below = np.cumsum([0, *[1 << lane * step for lane in range(lanes)]])
    masks: Array = below.take(stops, mode="clip") - below.take(starts, mode="clip")
    return masks.clip(min=0)
