"""A signal is an array whose entries have coordinates. Convolving two adds their coordinates.

Stride, dilation, padding and flipping are then only ways of placing entries, so the forward pass
and both gradients become one operation.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from convref.dtypes import Array
from convref.geometry import ceil_div, slices


class Signal(NamedTuple):
    """A matrix of channels at each of some evenly spaced points.

    Attributes:
        values: `(*points, groups, rows, columns)`. It is a view, so it can be added to.
        axes: The coordinates of the points along each spatial axis, in rising order.
    """

    values: Array
    axes: tuple[range, ...]

    @property
    def spans(self) -> list[int]:
        """The cells from the first point to the last, along each axis."""
        return [axis[-1] - axis[0] + 1 for axis in self.axes]

    @property
    def is_empty(self) -> bool:
        return not all(self.axes)

    def mirrored(self) -> "Signal":
        """Negate the coordinates. A correlation is a convolution with a mirrored signal."""
        axes = tuple(range(-axis[-1], 1 - axis[0], axis.step) for axis in self.axes)
        return Signal(self.values[(slice(None, None, -1),) * len(axes)], axes)

    def channels(self, groups: slice, rows: slice, columns: slice) -> "Signal":
        """Keep some of the channels."""
        return Signal(self.values[..., groups, rows, columns], self.axes)

    def between(self, firsts: Iterable[int], lasts: Iterable[int]) -> "Signal":
        """Keep the points whose coordinates lie within these ends."""
        box = []
        for axis, first, last in zip(self.axes, firsts, lasts):
            start = ceil_div(first - axis[0], axis.step)
            stop = (last - axis[0]) // axis.step + 1
            box.append(slice(max(start, 0), max(stop, 0)))
        return self._part(box)

    def pieces(self, spans: Sequence[int]) -> Iterator["Signal"]:
        """Cut the points into even boxes that span at most this many cells."""
        cuts = [
            slices(len(axis), (span - 1) // axis.step + 1) for axis, span in zip(self.axes, spans)
        ]
        return map(self._part, product(*cuts))

    def cells(self, origin: Sequence[int]) -> tuple[slice, ...]:
        """Return where the points lie in a dense array whose first cell is at `origin`."""
        ends = zip(self.axes, origin)
        return tuple(slice(axis[0] - at, axis[-1] - at + 1, axis.step) for axis, at in ends)

    @property
    def firsts(self) -> list[int]:
        return [axis[0] for axis in self.axes]

    @property
    def lasts(self) -> list[int]:
        return [axis[-1] for axis in self.axes]

    def _part(self, box: Sequence[slice]) -> "Signal":
        return Signal(self.values[tuple(box)], tuple(a[s] for a, s in zip(self.axes, box)))
