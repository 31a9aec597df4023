"""Convolution is a matrix product.

Copy each window of x into a column (`im2col`) and flatten each filter into a row. Then

    y = filters @ columns        dw = dy @ columnsᵀ        dx = col2im(filtersᵀ @ dy)

and BLAS does the arithmetic that `naive` does in loops. The price is memory, since a cell appears
in as many columns as there are taps. So `chunks` cuts the matrix up, and a thread holds only one
chunk at a time. The three products are in `products`.
"""

from itertools import product
from math import prod
from typing import final

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from convref import Backend, Description, Geometry
from convref.dtypes import Array
from convref.geometry import Shape, window_size
from convref.options import PerAxis, freeze, per_axis

from . import products
from .chunks import Chunk, add_padding, cut, length, padded_zeros, remove_padding
from .sharing import each_chunk, sum_chunks

CHUNK_BYTES = 4 * 2**20  # large enough to hide Python's overhead, small enough to stay in L3


def im2col(x: Array, kernel_size: PerAxis, stride: PerAxis = 1, dilation: PerAxis = 1) -> Array:
    """Return the matrix that has one window of x in each column.

    >>> x = np.array([[[1, 2, 3, 4, 5]]])
    >>> im2col(x, kernel_size=3)
    array([[1, 2, 3],
           [2, 3, 4],
           [3, 4, 5]])
    >>> np.array([[1, 10, 100]]) @ im2col(x, kernel_size=3, stride=2)  # a convolution
    array([[321, 543]])

    Args:
        x: `(batch, channels, *size)`, with any padding already added.
        kernel_size: The taps: an integer, or one per spatial axis.
        stride: Cells from one window to the next.
        dilation: Cells from one tap to the next.

    Returns:
        A `(channels * taps, batch * positions)` matrix. Where x already holds these values in
        this order, it is a read-only view of x.
    """
    windows = _windows(x, kernel_size, stride, dilation)
    return np.ascontiguousarray(windows).reshape(_matrix_shape(windows))


def col2im(
    columns: Array, image: Array, kernel_size: PerAxis, stride: PerAxis = 1, dilation: PerAxis = 1
) -> Array:
    """Add each entry of a column matrix to the cell that `im2col` would have taken it from.

    This is the transpose of `im2col` and not its inverse: where windows overlap, they add up.

    >>> col2im(np.ones((3, 3)), np.zeros((1, 1, 5)), kernel_size=3)
    array([[[1., 2., 3., 2., 1.]]])

    Args:
        columns: A `(channels * taps, batch * positions)` matrix.
        image: The `(batch, channels, *size)` array to add to, in place. Start from zeros.
        kernel_size: The taps: an integer, or one per spatial axis.
        stride: Cells from one window to the next.
        dilation: Cells from one tap to the next.

    Returns:
        The image.
    """
    windows = _windows(image, kernel_size, stride, dilation, writeable=True)
    if columns.shape != _matrix_shape(windows):
        raise ValueError(
            f"columns has shape {columns.shape} but the windows of an image of shape "
            f"{image.shape} make a matrix of shape {_matrix_shape(windows)}"
        )
    values = columns.reshape(windows.shape)

    # `windows += values` would lose updates, as overlapping windows share cells. Along each axis,
    # fixing the tap or fixing the position removes the overlap: loop over whichever are fewer.
    ndim = image.ndim - 2
    choices = []
    for taps, positions in zip(windows.shape[1 : ndim + 1], windows.shape[ndim + 2 :]):
        each_tap = ((tap, slice(None)) for tap in range(taps))
        each_position = ((slice(None), position) for position in range(positions))
        choices.append(each_tap if taps <= positions else each_position)
    for choice in product(*choices):
        tap_index, position_index = zip(*choice)
        index = (slice(None), *tap_index, slice(None), *position_index)
        cells = windows[index]
        cells += values[index]
    return image


def _windows(
    x: Array, kernel_size: PerAxis, stride: PerAxis, dilation: PerAxis, writeable: bool = False
) -> Array:
    """View x (N, C, *size) as (C, *kernel_size, N, *output_size), without copying."""
    if x.ndim < 3:
        raise ValueError(f"shape {x.shape} needs a batch, a channel and a spatial axis")
    ndim = x.ndim - 2
    options = {"kernel_size": kernel_size, "stride": stride, "dilation": dilation}
    taps, strides, dilations = [
        per_axis(name, freeze(name, value), ndim, minimum=1) for name, value in options.items()
    ]
    spatial_axes = tuple(range(2, x.ndim))
    view = sliding_window_view(x, window_size(taps, dilations), spatial_axes, writeable=writeable)
    steps = [slice(None, None, step) for step in strides + dilations]
    view = view[:, :, *steps]  # (N, C, *output_size, *kernel_size)
    return view.transpose(1, *range(x.ndim, view.ndim), 0, *spatial_axes)


def _matrix_shape(windows: Array) -> Shape:
    half = windows.ndim // 2
    return prod(windows.shape[:half]), prod(windows.shape[half:])


def _region(padded: Array, chunk: Chunk, geometry: Geometry) -> Array:
    """View the samples, channels and cells that a chunk's windows cover."""
    channels, *taps = chunk.terms.box
    first = chunk.groups.start * geometry.group_in_channels + channels.start
    last = (chunk.groups.stop - 1) * geometry.group_in_channels + channels.stop - 1
    axes = zip(chunk.positions.box, geometry.stride, taps, geometry.dilation)
    cells = [
        slice(p.start * stride + t.start * step, (p.stop - 1) * stride + (t.stop - 1) * step + 1)
        for p, stride, t, step in axes
    ]
    return padded[chunk.samples, first : last + 1, *cells]


def _columns(padded: Array, chunk: Chunk, geometry: Geometry) -> Array:
    """Return a chunk of the column matrices: (g, t, n * p)."""
    region = _region(padded, chunk, geometry)
    columns = im2col(region, chunk.terms.shape[1:], geometry.stride, geometry.dilation)
    return columns.reshape(length(chunk.groups), length(chunk.terms.run), -1)


@final
class NumpyBackend(Backend):
    """im2col, a matrix product and col2im, a chunk at a time on each thread."""

    def describe(self) -> Description:
        return Description(threads=self.threads)

    def algorithm(self, geometry: Geometry) -> str:
        return "im2col"

    def _convolve(self, x: Array, w: Array, bias: Array | None, geometry: Geometry) -> Array:
        padded = add_padding(x, geometry, self.threads)
        y = np.empty(geometry.y_shape, x.dtype)

        def compute(chunk: Chunk) -> None:
            filters, outputs = chunk.filters(w, geometry), chunk.outputs(y, geometry)
            columns, is_first = _columns(padded, chunk, geometry), chunk.terms.run.start == 0
            products.forward(filters, columns, outputs, overwrite=is_first)
            if is_first and bias is not None:
                outputs += bias.reshape(geometry.groups, -1, 1)[chunk.groups]

        cuts = cut(geometry, x.itemsize, CHUNK_BYTES)
        each_chunk(compute, cuts, ("samples", "groups", "positions"), self.threads)
        return y

    def _input_gradient(self, dy: Array, w: Array, geometry: Geometry) -> Array:
        padded = padded_zeros(dy, geometry)

        def compute(chunk: Chunk) -> None:
            filters, outputs = chunk.filters(w, geometry), chunk.outputs(dy, geometry)
            columns = products.column_gradient(filters, outputs)
            columns = columns.reshape(-1, columns.shape[-1])  # (g * t, n * p)
            region = _region(padded, chunk, geometry)
            col2im(columns, region, chunk.terms.shape[1:], geometry.stride, geometry.dilation)

        cuts = cut(geometry, dy.itemsize, CHUNK_BYTES)
        each_chunk(compute, cuts, ("samples", "groups"), self.threads)
        return remove_padding(padded, geometry)

    def _weight_gradient(self, x: Array, dy: Array, geometry: Geometry) -> Array:
        padded = add_padding(x, geometry, self.threads)

        def add(dw: Array, chunk: Chunk) -> None:
            filters, outputs = chunk.filters(dw, geometry), chunk.outputs(dy, geometry)
            filters += products.filter_gradient(_columns(padded, chunk, geometry), outputs)

        cuts = cut(geometry, x.itemsize, CHUNK_BYTES)
        return sum_chunks(add, cuts, geometry.w_shape, x.dtype, self.threads)

    def _bias_gradient(self, dy: Array) -> Array:
        per_sample = dy.reshape(*dy.shape[:2], -1).sum(axis=2)
        # NumPy sums pairwise only along the last axis, so a long batch needs a wide total.
        db: Array = per_sample.sum(axis=0, dtype=np.float64).astype(dy.dtype)
        return db

    def _relu(self, x: Array) -> Array:
        return np.maximum(x, 0)

    def _tanh(self, x: Array) -> Array:
        return np.tanh(x)

    def _sigmoid(self, x: Array) -> Array:
        # exp overflows only where the result is below the smallest normal number, and gives 0.
        y: Array = 1 / (1 + np.exp(-x))
        return y

    def _softmax(self, x: Array) -> Array:
        powers: Array = x - x.max(axis=-1, keepdims=True)
        np.exp(powers, out=powers)
        powers /= powers.sum(axis=-1, keepdims=True)
        return powers

    def _relu_gradient(self, y: Array, dy: Array) -> Array:
        return np.where(y <= 0, 0, dy)

    def _tanh_gradient(self, y: Array, dy: Array) -> Array:
        dx: Array = dy * (1 - y * y)
        return dx

    def _sigmoid_gradient(self, y: Array, dy: Array) -> Array:
        dx: Array = dy * y * (1 - y)
        return dx

    def _softmax_gradient(self, y: Array, dy: Array) -> Array:
        mean = (y * dy).sum(axis=-1, keepdims=True)
        dx: Array = y * (dy - mean)
        return dx

    def _add(self, a: Array, b: Array) -> Array:
        return a + b

    def _multiply(self, a: Array, b: Array) -> Array:
        return a * b

    def _negate(self, x: Array) -> Array:
        return -x
