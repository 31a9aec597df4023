"""The sizes of a convolution as every kernel sees them, and the index arithmetic around them.

The legend for all of convref:

    N  batch              x   (N, C, *input_size)        the input
    C  input channels     w   (O, I, *kernel_size)       the weights
    O  output channels    y   (N, O, *output_size)       the output
    G  groups             dx, dw, dy                     gradients, shaped as x, w, y
    I  C / G              bias, db   (O,)

A *cell* is a spatial index into x, a *position* one into y, and a *tap* one into w.
Along each axis, tap t at position p reads the cell `p * stride + t * dilation - before`.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from .dtypes import Array

Shape = tuple[int, ...]
"""A length for each axis."""
Pads = tuple[tuple[int, int], ...]
"""The cells `(before, after)` each spatial axis."""


def ceil_div(size: int, step: int) -> int:
    """Return `size / step`, rounded up."""
    return -(-size // step)


def slices(size: int, limit: int) -> list[slice]:
    """Cut `range(size)` into the fewest even slices of at most `limit` items.

    A limit below 1 counts as 1.

    >>> slices(10, limit=8)
    [slice(0, 5, None), slice(5, 10, None)]
    """
    if size == 0:
        return []
    count = ceil_div(size, max(limit, 1))
    step = ceil_div(size, count)
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def offsets(shape: Shape, steps: Shape) -> Array:
    """Return `sum(index * steps)` for each index of an array of this shape, in C order.

    >>> offsets((2, 3), steps=(10, 2)).tolist()
    [0, 2, 4, 10, 12, 14]
    """
    table = np.zeros(1, np.int64)
    for size, step in zip(shape, steps):
        table = np.add.outer(table, step * np.arange(size, dtype=np.int64)).ravel()
    return table


def window_size(kernel_size: Shape, dilation: Shape) -> Shape:
    """Return the cells from a dilated kernel's first tap to its last, per axis."""
    return tuple(d * (k - 1) + 1 for k, d in zip(kernel_size, dilation))


def valid_shape(shape: Shape, kernel_shape: Shape) -> Shape:
    """Return how many windows fit along each axis, without padding or a stride."""
    return tuple(size - taps + 1 for size, taps in zip(shape, kernel_shape))


@dataclass(frozen=True)
class Geometry:
    """The sizes of one convolution: channels first, zero padding, one entry per spatial axis.

    >>> geometry = Geometry((1, 3, 7), (4, 3, 3), stride=(2,), padding=((1, 1),), dilation=(1,))
    >>> geometry.y_shape
    (1, 4, 4)

    Attributes:
        x_shape: `(batch, in_channels, *input_size)`.
        w_shape: `(out_channels, in_channels // groups, *kernel_size)`.
        stride: Cells from one window to the next.
        padding: Zero cells `(before, after)` the input.
        dilation: Cells from one tap to the next.
        groups: Blocks of channels that do not mix.
        channels_last: Whether x and dy are channels last in memory. Their axes are still in the
            usual order. This is true only for a backend that `takes_channels_last`.
    """

    x_shape: Shape
    w_shape: Shape
    stride: Shape
    padding: Pads
    dilation: Shape
    groups: int = 1
    channels_last: bool = False

    def __post_init__(self) -> None:
        per_axis = (self.input_size, self.stride, self.padding, self.dilation)
        if self.ndim < 1 or any(len(values) != self.ndim for values in per_axis):
            raise ValueError(f"{self} needs one entry per spatial axis of w in every field")
        least_padding = min(min(pair) for pair in self.padding)
        if min(*self.stride, *self.dilation, self.groups) < 1 or least_padding < 0:
            raise ValueError(f"{self} needs positive steps and groups, and no negative padding")
        if min(self.kernel_size) < 1:
            raise ValueError(f"the kernel has no taps: its size is {self.kernel_size}")
        if self.in_channels != self.w_shape[1] * self.groups or self.out_channels % self.groups:
            raise ValueError(
                f"groups={self.groups} does not fit {self.in_channels} input channels and "
                f"{self.out_channels} filters of {self.w_shape[1]} channels each"
            )
        if any(window > size for window, size in zip(self.window_size, self.padded_size)):
            raise ValueError(
                f"the kernel {self.kernel_size} with dilation={self.dilation} spans "
                f"{self.window_size} cells, but the padded input has only {self.padded_size}; "
                "add padding or use a smaller kernel"
            )

    def __hash__(self) -> int:
        return self._hash  # backends look a plan up by its geometry at every call

    @cached_property
    def _hash(self) -> int:
        return hash((self.x_shape, self.w_shape, self.stride, self.padding, self.dilation))

    @property
    def ndim(self) -> int:
        """The number of spatial axes."""
        return len(self.w_shape) - 2

    @property
    def batch(self) -> int:
        """The number of samples."""
        return self.x_shape[0]

    @property
    def in_channels(self) -> int:
        """The channels of x, over all groups."""
        return self.x_shape[1]

    @property
    def out_channels(self) -> int:
        """The channels of y, over all groups."""
        return self.w_shape[0]

    @property
    def group_in_channels(self) -> int:
        """The channels of x in one group."""
        return self.w_shape[1]

    @property
    def group_out_channels(self) -> int:
        """The channels of y in one group."""
        return self.out_channels // self.groups

    @property
    def input_size(self) -> Shape:
        """The spatial shape of x."""
        return self.x_shape[2:]

    @property
    def kernel_size(self) -> Shape:
        """The spatial shape of w."""
        return self.w_shape[2:]

    @cached_property
    def window_size(self) -> Shape:
        """The cells that the dilated kernel spans."""
        return window_size(self.kernel_size, self.dilation)

    @cached_property
    def padded_size(self) -> Shape:
        """The spatial shape of x with its padding."""
        return tuple(size + sum(pads) for size, pads in zip(self.input_size, self.padding))

    @cached_property
    def output_size(self) -> Shape:
        """The spatial shape of y: the windows that fit in the padded input."""
        axes = zip(self.padded_size, self.window_size, self.stride)
        return tuple((size - window) // stride + 1 for size, window, stride in axes)

    @cached_property
    def y_shape(self) -> Shape:
        """`(batch, out_channels, *output_size)`."""
        return (self.batch, self.out_channels, *self.output_size)

    @property
    def terms(self) -> int:
        """The products that are summed for one output."""
        return prod(self.w_shape[1:])

    @property
    def flops(self) -> int:
        """Multiplications plus additions in the forward pass, taps on padding included."""
        return 2 * self.terms * prod(self.y_shape)

    @cached_property
    def is_empty(self) -> bool:
        """Whether x or w has no entries. Kernels never get such a geometry."""
        return 0 in self.x_shape or 0 in self.w_shape


def repeated_cells(cells: Array, size: int, mode: str) -> Array:
    """Return the cell in `range(size)` that each of `cells` repeats, as `numpy.pad` does.

    >>> repeated_cells(np.arange(-3, 6), 3, "reflect")
    array([1, 2, 1, 0, 1, 2, 1, 0, 1])
    """
    if mode == "edge" or size == 1:
        return np.clip(cells, 0, size - 1)
    if mode == "wrap":
        return cells % size
    # A mirrored axis runs forwards and then backwards, and repeats with that period.
    if mode == "symmetric":  # a b c c b a
        period = 2 * size
        place = cells % period
        return np.where(place < size, place, period - 1 - place)
    period = 2 * (size - 1)  # reflect: a b c b
    place = cells % period
    return np.where(place < size, place, period - place)
