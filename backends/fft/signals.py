"""A signal is an array whose entries have coordinates.

Stride, dilation, padding and flipping are then only ways of placing entries, so the forward pass
and both gradients become one operation.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from convref.dtypes import Array
from convref.geometry import Shape, ceil_div, slices


class Signal(NamedTuple):
    """An array with three leading axes, such as samples, groups and channels, and then points.

    Attributes:
        values: A view of the array, so it can be added to.
        axes: The evenly spaced coordinates of the points along each spatial axis, in rising order.
    """

    values: Array
    axes: tuple[range, ...]

    @property
    def firsts(self) -> Shape:
        return tuple(axis[0] for axis in self.axes)

    @property
    def spans(self) -> Shape:
        """The cells from the first point to the last, along each axis."""
        return tuple(axis[-1] - axis[0] + 1 for axis in self.axes)

    def mirrored(self) -> "Signal":
        """Negate the coordinates. A convolution is a correlation with a mirrored signal."""
        axes = tuple(range(-axis[-1], 1 - axis[0], axis.step) for axis in self.axes)
        return Signal(np.flip(self.values, tuple(range(3, self.values.ndim))), axes)

    def transposed(self, *order: int) -> "Signal":
        """Put the three leading axes in another order."""
        return Signal(np.moveaxis(self.values, order, (0, 1, 2)), self.axes)

    def select(self, *cuts: slice) -> "Signal":
        """Keep part of each leading axis."""
        return Signal(self.values[cuts], self.axes)

    def within(self, firsts: Iterable[int], spans: Iterable[int]) -> "Signal":
        """Keep the points that lie in a box."""
        box = []
        for axis, first, span in zip(self.axes, firsts, spans):
            start = ceil_div(first - axis[0], axis.step)
            stop = ceil_div(first + span - axis[0], axis.step)
            box.append(slice(max(start, 0), max(stop, 0)))
        return self._part(box)

    def pieces(self, spans: Sequence[int]) -> Iterator["Signal"]:
        """Cut the points into even boxes that span at most this many cells."""
        cuts = [
            slices(len(axis), ceil_div(span, axis.step)) for axis, span in zip(self.axes, spans)
        ]
        return map(self._part, product(*cuts))

    def cells(self, origin: Sequence[int]) -> tuple[slice, ...]:
        """Return where the values lie in a dense array whose first cell is at `origin`."""
        ends = zip(self.axes, origin)
        points = [slice(axis[0] - at, axis[-1] - at + 1, axis.step) for axis, at in ends]
        return (slice(None), slice(None), slice(None), *points)

    def dense(self, origin: Sequence[int], spans: Shape) -> Array:
        """Lay the values out in a box of zeros."""
        if self.values.shape[3:] == spans:
            return self.values.copy()
        box = np.zeros((*self.values.shape[:3], *spans), self.values.dtype)
        box[self.cells(origin)] = self.values
        return box

    def _part(self, box: Sequence[slice]) -> "Signal":
        axes = tuple(axis[cut] for axis, cut in zip(self.axes, box))
        return Signal(self.values[:, :, :, *box], axes)
