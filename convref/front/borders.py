"""Padding modes. Kernels pad only with zeros, so the front adds other borders and folds them."""

from typing import Any

import numpy as np

from ..dtypes import Array
from ..geometry import Pads, repeated_cells
from .arrays import Arrays


def add_border(arrays: Arrays, x: Any, border: Pads, mode: str) -> Any:
    """Return x (N, C, *size) with cells repeated around its spatial axes."""
    if isinstance(x, np.ndarray):
        return _add_in_place(x, border, mode)
    # JAX's own `pad` slices the batch, which may be sharded.
    for axis, (before, after) in enumerate(border, start=2):
        size = x.shape[axis]
        cells = repeated_cells(np.r_[-before:0, size : size + after], size, mode)
        head = [arrays.xp.take(x, cells[:before], axis)] if before else []
        tail = [arrays.xp.take(x, cells[before:], axis)] if after else []
        x = arrays.xp.concatenate([*head, x, *tail], axis)
    return x


def _add_in_place(x: Array, border: Pads, mode: str) -> Array:
    """Copy x once, into an array that keeps its order in memory, and fill the border from that."""
    sizes = x.shape[2:]
    padded = np.empty_like(
        x, shape=(*x.shape[:2], *[n + sum(pair) for n, pair in zip(sizes, border)])
    )
    filled = [slice(before, before + n) for n, (before, _) in zip(sizes, border)]
    padded[:, :, *filled] = x
    for axis, (size, (before, after)) in enumerate(zip(sizes, border)):
        filled[axis] = slice(None)
        lines = padded[:, :, *filled].swapaxes(0, 2 + axis)
        for cells in (np.arange(-before, 0), np.arange(size, size + after)):
            lines[cells + before] = lines[repeated_cells(cells, size, mode) + before]
    return padded


def fold_border(arrays: Arrays, dx: Any, border: Pads, mode: str) -> Any:
    """Return the gradient of `add_border`: each border cell is added to the cell it repeats."""
    for axis, (before, after) in enumerate(border, start=2):
        size = dx.shape[axis] - before - after
        earlier_axes = (slice(None),) * axis
        outside = np.r_[-before:0, size : size + after]
        repeats = dx[(*earlier_axes, outside + before)]
        inside = dx[(*earlier_axes, slice(before, before + size))]
        dx = arrays.add_at(inside, (*earlier_axes, repeated_cells(outside, size, mode)), repeats)
    return dx
