"""Padding: the border has the wrong width, or holds something other than zeros."""

from typing import Any

import numpy as np

from ...dtypes import Array
from .correct import add_bias, convolve, describe, gather, multiply
from .mistake import mistake


@mistake("`same` rounds the output size down", include=("same", "same_strided"))
def same_with_floor(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """`same` gives `ceil(size / stride)` outputs. Integer division gives one too few unless the
    stride divides the size, as it does in most tests. Write `(size + stride - 1) // stride`.
    """
    y = convolve(x, w, bias, **options)
    if options.get("padding") == "same":
        g = describe(x, w, options)
        return y[:, :, *[slice(size // step) for size, step in zip(g.input_size, g.stride)]]
    return y


@mistake("`same` puts no padding before the input", include=("same", "same_strided"))
def same_without_leading_pad(
    x: Array, w: Array, bias: Array | None = None, **options: Any
) -> Array:
    """Reading zeros past the end gives the right shape, with the whole picture shifted. Half of
    the padding, rounded down, goes before the first cell: subtract it from every index.
    """
    if options.get("padding") == "same":
        options["padding"] = [(0, sum(pads)) for pads in describe(x, w, options).padding]
    return convolve(x, w, bias, **options)


@mistake("`same` puts the odd cell of padding before the input", include=("same", "same_strided"))
def same_leans_left(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """An odd total of padding cannot be split evenly. `same` puts the extra cell after the input,
    and `same_lower` before. An odd kernel at stride one hides the choice. Take `total // 2` first.
    """
    if options.get("padding") == "same":
        totals = map(sum, describe(x, w, options).padding)
        options["padding"] = [(total - total // 2, total // 2) for total in totals]
    return convolve(x, w, bias, **options)


@mistake("explicit padding is read as (after, before)", include=("asymmetric",))
def padding_sides_swapped(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """Libraries list their padding in different orders, and even padding hides a wrong guess. Here
    each axis has one pair, and its first number is the cells before the input.
    """
    if not isinstance(options.get("padding"), str):
        options["padding"] = [pads[::-1] for pads in describe(x, w, options).padding]
    return convolve(x, w, bias, **options)


@mistake("negative indices wrap around instead of reading zeros")
def negative_index_wraps(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """The bounds test asks only whether an index is below the size. In Python, index -1 is the
    last cell, so the leading border shows the far side of the input. Test `0 <= index` too.
    """
    g = describe(x, w, options)
    padded = np.pad(x, [(0, 0), (0, 0), *[(before, 0) for before, _ in g.padding]], mode="wrap")
    padded = np.pad(padded, [(0, 0), (0, 0), *[(0, after) for _, after in g.padding]])
    return add_bias(multiply(gather(padded, g), w, g), bias)


@mistake("the border repeats the edge instead of holding zeros")
def index_clamped(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """Clamping an index keeps the read inside the array, but the value read is the edge cell's.
    Clamp the address if you must, and then replace the value with zero.
    """
    g = describe(x, w, options)
    padded = np.pad(x, [(0, 0), (0, 0), *g.padding], mode="edge")
    return add_bias(multiply(gather(padded, g), w, g), bias)


@mistake("a window runs off one row into the next")
def rows_run_together(x: Array, w: Array, bias: Array | None = None, **options: Any) -> Array:
    """The bounds test is made on the flat offset. One cell past the end of a row is still inside
    the plane: it is the start of the next row. Test each axis by itself.
    """
    g = describe(x, w, options)
    cells = [np.arange(size) - before for size, (before, _) in zip(g.padded_size, g.padding)]
    offset = np.zeros(g.padded_size, int)
    for index, size in zip(np.ix_(*cells), g.input_size):
        offset = offset * size + index
    planes = x.reshape(*x.shape[:2], -1)
    inside = (offset >= 0) & (offset < planes.shape[2])
    padded = np.where(inside, planes.take(offset, axis=2, mode="clip"), 0)
    return add_bias(multiply(gather(padded, g), w, g), bias)
