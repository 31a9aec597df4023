"""The loops that apply a formula to whole arrays, on threads."""

from collections.abc import Callable
from functools import cache, lru_cache
from math import inf

import numpy as np

from convref.dtypes import Array
from convref.geometry import Shape

from .formulas import exp_of_negative
from .host import lane_count
from .jit import inline, kernel
from .memory import flat_input, load_up_to, store_up_to
from .schedule import claim, guided_schedule, run_on_threads, useful_threads
from .vectors import Vector, lanes, load_splat, max_lanes, splat, sum_lanes, tail, where

WORK_PER_VECTOR = 8  # in vector instructions, most of it spent waiting for memory


def apply_unary(formula: Callable[[Vector], Vector], x: Array, threads: int) -> Array:
    """Return `formula(x)`."""
    return _run(_unary_loop(formula), x, x.size, threads, flat_input(x))


def apply_binary(
    formula: Callable[[Vector, Vector], Vector], a: Array, b: Array, threads: int
) -> Array:
    """Return `formula(a, b)`. An operand that is a broadcast view is not copied."""
    axes = _merge_axes(a.shape, a.strides, b.strides, a.itemsize)
    return _run(_binary_loop(formula), a, a.size, threads, _stored(a), _stored(b), axes)


def softmax(x: Array, threads: int) -> Array:
    """Return the softmax along the last axis."""
    width = x.shape[-1]
    return _run(_softmax_rows, x, x.size // width, threads, flat_input(x), width)


def softmax_gradient(y: Array, dy: Array, threads: int) -> Array:
    """Return the gradient of softmax along the last axis."""
    width = y.shape[-1]
    operands = flat_input(y), flat_input(dy), width
    return _run(_softmax_gradient_rows, y, y.size // width, threads, *operands)


def _run(loop: Callable[..., None], like: Array, items: int, threads: int, *rest: object) -> Array:
    result = np.empty(like.shape, like.dtype)
    threads = useful_threads(threads, WORK_PER_VECTOR * like.size // lane_count(like.itemsize))
    flat, cuts = result.reshape(-1), guided_schedule(items, threads)
    run_on_threads(lambda counter: loop(cuts, counter, flat, *rest), threads)
    return result


def _stored(view: Array) -> Array:
    """Return the numbers that a broadcast view repeats."""
    return flat_input(view[tuple(slice(None if stride else 1) for stride in view.strides)])


@lru_cache(maxsize=256)
def _merge_axes(shape: Shape, a_strides: Shape, b_strides: Shape, itemsize: int) -> Array:
    """Return rows (size, step in a, step in b), innermost first, for as few axes as possible."""
    axes: list[list[int]] = []
    for size, *strides in reversed(list(zip(shape, a_strides, b_strides))):
        steps = [stride // itemsize for stride in strides]
        if axes and steps == [step * axes[-1][0] for step in axes[-1][1:]]:
            axes[-1][0] *= size
        elif size > 1:
            axes.append([size, *steps])
    return np.array(axes or [[1, 0, 0]], np.int64)


@cache
def _unary_loop(formula: Callable[[Vector], Vector]) -> Callable[..., None]:
    def loop(cuts: Array, counter: Array, y: Array, x: Array) -> None:
        while True:
            piece = claim(counter)
            if piece >= len(cuts) - 1:
                return
            stop = cuts[piece + 1]
            for i in range(cuts[piece], stop, lanes(y)):
                store_up_to(y, i, stop - i, formula(load_up_to(x, i, stop - i, 0)))

    loop.__qualname__ = formula.__name__
    return kernel(loop)


@cache
def _binary_loop(formula: Callable[[Vector, Vector], Vector]) -> Callable[..., None]:
    def loop(cuts: Array, counter: Array, y: Array, a: Array, b: Array, axes: Array) -> None:
        width, a_step, b_step = axes[0, 0], axes[0, 1], axes[0, 2]
        while True:
            piece = claim(counter)
            if piece >= len(cuts) - 1:
                return
            start, stop = cuts[piece], cuts[piece + 1]
            while start < stop:  # one row of the innermost axis at a time
                a_row, b_row = tail(a, _locate(axes, 1, start)), tail(b, _locate(axes, 2, start))
                count = min(width - start % width, stop - start)
                for i in range(0, count, lanes(y)):
                    left = _read(a_row, a_step, i, count - i)
                    right = _read(b_row, b_step, i, count - i)
                    store_up_to(y, start + i, count - i, formula(left, right))
                start += count

    loop.__qualname__ = formula.__name__
    return kernel(loop)


@inline
def _locate(axes: Array, column: int, index: int) -> int:
    """Return where an operand keeps its number for the result's flat `index`."""
    offset = 0
    for axis in range(len(axes)):
        index, place = divmod(index, axes[axis, 0])
        offset += place * axes[axis, column]
    return offset


@inline
def _read(row: Array, step: int, index: int, count: int) -> Vector:
    return load_up_to(row, index, count, 0) if step else load_splat(row, 0)


@kernel
def _softmax_rows(cuts: Array, counter: Array, y: Array, x: Array, width: int) -> None:
    while True:
        piece = claim(counter)
        if piece >= len(cuts) - 1:
            return
        for start in range(cuts[piece] * width, cuts[piece + 1] * width, width):
            stop = start + width
            largest = splat(x, -inf)
            for i in range(start, stop, lanes(x)):
                logits = load_up_to(x, i, stop - i, -inf)
                largest = where(logits > largest, logits, largest)
            shift, total = max_lanes(largest), splat(x, 0)
            for i in range(start, stop, lanes(x)):
                powers = exp_of_negative(load_up_to(x, i, stop - i, -inf) - shift)
                store_up_to(y, i, stop - i, powers)
                total += powers
            scale = 1 / splat(x, sum_lanes(total))
            for i in range(start, stop, lanes(x)):
                store_up_to(y, i, stop - i, load_up_to(y, i, stop - i, 0) * scale)


@kernel
def _softmax_gradient_rows(
    cuts: Array, counter: Array, dx: Array, y: Array, dy: Array, width: int
) -> None:
    while True:
        piece = claim(counter)
        if piece >= len(cuts) - 1:
            return
        for start in range(cuts[piece] * width, cuts[piece + 1] * width, width):
            stop, total = start + width, splat(y, 0)
            for i in range(start, stop, lanes(y)):
                total += load_up_to(y, i, stop - i, 0) * load_up_to(dy, i, stop - i, 0)
            mean = sum_lanes(total)
            for i in range(start, stop, lanes(y)):
                centred = load_up_to(dy, i, stop - i, 0) - mean
                store_up_to(dx, i, stop - i, load_up_to(y, i, stop - i, 0) * centred)
