"""Expectations for convolution, its gradients and its transpose, on operands of any size.

Each result is a sum of products. The `numpy` backend, in float64, gives the size of every sum's
terms for the bound. `naive` computes every entry that its budget covers; where that is only a
sample, `numpy` gives the others.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from time import perf_counter
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ...borders import add_border, repeated_cells
from ...convolution import GRADIENT_NAMES, Gradients
from ...dtypes import Array, DType, compute_dtype
from ...geometry import Shape
from ...layouts import AxisOrder
from ...options import Options, PerAxis, freeze, freeze_options
from ...plan import Plan, plan_convolution, plan_transpose
from . import norms
from .bounds import Bound, allowed_error, sum_bound
from .expectation import Expectation, NaiveWork, blocks
from .oracle import ARRAYS, kernel_values, reference
from .sampling import DEFAULT_BUDGET, ENTRY_COST, sample_indices

Entry = Callable[[Shape], float]
HEADROOM = 2.0**64


@dataclass(frozen=True)
class Sums:
    """One result, and the two ways to compute it from its operands.

    Attributes:
        name: The result's name.
        operands: The arrays whose entries make up the terms: their factors, and then any bias.
        whole: Computes the whole result with `numpy`, in the caller's layout.
        entries: Returns a function that computes one entry with `naive`, channels first.
        order: The caller's layout of the result.
        terms: The most non-zero terms in one sum.
        norm: Returns the normwise bound, if a transform can compute this result.
        visited: The share of a sum's terms that `entries` visits.
    """

    name: str
    operands: list[Array]
    whole: Callable[..., Array]
    entries: Callable[..., Entry]
    order: AxisOrder
    terms: int
    norm: Callable[..., Bound] | None
    visited: float = 1.0


def expect_convolution(
    x: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    budget: int = DEFAULT_BUDGET,
    seed: int = 0,
    **options: Unpack[Options],
) -> Expectation:
    """Work out what `convolve` should return for these arguments.

    >>> expectation = expect_convolution([[1, 2, 3]], [[[1, 10]]])
    >>> expectation.compare([[21.0, 32.0]]).passed
    True
    >>> print(expectation.compare([[12.0, 23.0]]).mismatch)
    y[0, 0] is 12.0, expected 21.0 within 1.87e-14

    Args:
        x: The input, as for `convolve`.
        w: The filters.
        bias: One value per output channel.
        budget: About how many terms `naive` may sum. A larger job is sampled, corners first.
        seed: Chooses the sample.
    """
    operands, dtype = kernel_values(x=x, w=w, bias=bias)
    plan = plan_convolution(operands[0].shape, operands[1].shape, freeze_options(options))

    def entries(x: Array, w: Array, bias: Array | None = None) -> Entry:
        arrays = _bordered(x, plan), plan.w_order.to_kernel(w), bias
        return partial(reference("naive").output_entry, *arrays, plan.geometry)

    whole = partial(reference("numpy").convolve, **options)
    norm = partial(norms.of_output, plan)
    sums = Sums("y", operands, whole, entries, plan.x_order, plan.geometry.terms, norm)
    expectation = _expect(sums, dtype, budget, seed)
    # With finite weights, a NaN in x reaches only the outputs that have a tap on it.
    finite_weights = np.isfinite(operands[1]).all()
    return replace(expectation, nan_rule="non-finite") if finite_weights else expectation


def expect_gradients(
    x: ArrayLike,
    w: ArrayLike,
    dy: ArrayLike,
    *,
    wrt: str | Iterable[str] = GRADIENT_NAMES,
    budget: int = DEFAULT_BUDGET,
    seed: int = 0,
    **options: Unpack[Options],
) -> Gradients:
    """Return an `Expectation` for each gradient that `wrt` names, and `None` for the others.

    Pass a large `dy` through `sparse_dy` first, and give the backends that same array: on a dense
    one the bounds of `dw` and `db` are too wide to catch anything. `budget` and `seed` are as for
    `expect_convolution`.

    >>> dx, dw, db = expect_gradients([[1, 2, 3]], [[[1, 10]]], [[1, 1]])
    >>> dw.values
    array([[[3., 5.]]])
    """
    (x, w, dy), dtype = kernel_values(x=x, w=w, dy=dy)
    plan = plan_convolution(x.shape, w.shape, freeze_options(options))
    makers = {"x": _input_gradient, "w": _weight_gradient, "bias": _bias_gradient}
    wanted = [wrt] if isinstance(wrt, str) else list(wrt)
    if dy.shape != plan.y_shape or not makers.keys() >= set(wanted):
        reference("numpy").convolve_gradient(x, w, dy, wrt=wanted, **options)  # says what is wrong

    def whole(name: str, x: Array, w: Array, dy: Array) -> Any:
        gradients = reference("numpy").convolve_gradient(x, w, dy, wrt=name, **options)
        return gradients[GRADIENT_NAMES.index(name)]

    sums = {name: makers[name](x, w, dy, plan, partial(whole, name)) for name in wanted}
    expectations = {name: _expect(sums[name], dtype, budget, seed) for name in sums}
    return Gradients(*map(expectations.get, GRADIENT_NAMES))


def expect_transpose(
    x: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    output_padding: PerAxis = 0,
    budget: int = DEFAULT_BUDGET,
    seed: int = 0,
    **options: Unpack[Options],
) -> Expectation:
    """Work out what `convolve_transpose` should return. See `expect_convolution`."""
    operands, dtype = kernel_values(x=x, w=w, bias=bias)
    extra = freeze("output_padding", output_padding)
    plan = plan_transpose(operands[0].shape, operands[1].shape, freeze_options(options), extra)

    def entries(x: Array, w: Array, bias: Array | None = None) -> Entry:
        dy = plan.x_order.to_kernel(x)
        dy = np.pad(dy, [(0, n - m) for n, m in zip(plan.geometry.y_shape, dy.shape)])
        entry = _input_entries(dy, w, plan)
        return entry if bias is None else lambda index: entry(index) + bias.item(index[1])

    whole = partial(reference("numpy").convolve_transpose, output_padding=extra, **options)
    norm = partial(norms.of_input_gradient, plan, 1)
    sums = Sums("y", operands, whole, entries, plan.x_order, _input_terms(plan), norm)
    return _expect(sums, dtype, budget, seed)


@np.errstate(all="ignore")
def _expect(sums: Sums, dtype: DType, budget: int, seed: int) -> Expectation:
    def whole(change: Callable[[Array], Array], operands: list[Array]) -> Array:
        return sums.whole(*[change(array).astype(np.float64, copy=False) for array in operands])

    # A sum with a non-finite factor is settled by counting terms, since `numpy` may spread NaNs.
    operands, tainted = sums.operands, None
    if not all(np.isfinite(array).all() for array in operands):
        tainted = whole(np.isfinite, operands) < whole(np.ones_like, operands)
        operands = [np.where(np.isfinite(array), array, 0) for array in operands]

    magnitude = whole(np.abs, operands)
    shape = sums.order.kernel_shape(magnitude.shape)
    indices = sample_indices(shape, max(budget // (sums.terms + ENTRY_COST), 1), seed)
    by_naive = len(indices) == magnitude.size
    values = np.empty_like(magnitude) if by_naive else whole(np.asarray, operands)

    entry, channels_first = sums.entries(*operands), sums.order.to_kernel(values)
    start = perf_counter()
    for index in indices:
        channels_first[index] = entry(index)
    fraction = 1.0 if by_naive else len(indices) / values.size
    work = NaiveWork(len(indices), perf_counter() - start, fraction * sums.visited)

    if np.isinf(magnitude).any():  # float64 may have overflowed on the way, so sum smaller terms
        smaller = [a if place == 1 else a / HEADROOM for place, a in enumerate(operands)]
        np.copyto(values, whole(np.asarray, smaller) * HEADROOM, where=np.isinf(magnitude))

    allowed = np.empty(values.shape, compute_dtype(dtype))
    for block in blocks(values.size):
        bound = sum_bound(sums.terms, magnitude.reshape(-1)[block])
        error = allowed_error(bound, values.reshape(-1)[block], dtype, by_naive=by_naive)
        allowed.reshape(-1)[block] = error
    overflows = _overflows(values, magnitude, allowed)
    norm = sums.norm(*operands) if sums.norm and values.size else None
    if tainted is None:
        return Expectation(sums.name, values, allowed, dtype, work, "non-finite", overflows, norm)
    values[tainted] = np.nan
    return Expectation(sums.name, values, allowed, dtype, work, "spreads", overflows, norm)


def _overflows(values: Array, magnitude: Array, allowed: Array) -> tuple[Array, Array] | None:
    """Return where the positive terms alone may overflow, and where the negative ones may."""
    largest = float(np.finfo(allowed.dtype).max)
    if magnitude.max(initial=0) + allowed.max(initial=0) <= largest:
        return None
    positive, negative = magnitude / 2 + values / 2, magnitude / 2 - values / 2
    # Negated, so that a NaN from the oracle's own overflow counts as one.
    return ~(positive + allowed <= largest), ~(negative + allowed <= largest)


def _input_gradient(x: Array, w: Array, dy: Array, plan: Plan, whole: Callable[..., Any]) -> Sums:
    copies = _copies(plan)

    def entries(dy: Array, w: Array) -> Entry:
        entry = _input_entries(plan.x_order.to_kernel(dy), w, plan)

        def folded(index: Shape) -> float:
            n, c, *cell = index
            places = product(*[axis[at] for axis, at in zip(copies, cell)])
            return math.fsum(entry((n, c, *place)) for place in places)

        return folded if plan.border else entry

    most_copies = math.prod(max(map(len, axis)) for axis in copies)
    terms, norm = (
        _input_terms(plan) * most_copies,
        partial(norms.of_input_gradient, plan, most_copies),
    )
    return Sums("dx", [dy, w], lambda dy, w: whole(x, w, dy), entries, plan.x_order, terms, norm)


def _weight_gradient(x: Array, w: Array, dy: Array, plan: Plan, whole: Callable[..., Any]) -> Sums:
    support, terms, visited = _support(plan.x_order.to_kernel(dy))

    def entries(x: Array, dy: Array) -> Entry:
        arrays = _bordered(x, plan), plan.x_order.to_kernel(dy), plan.geometry
        return partial(reference("naive").weight_gradient_entry, *arrays, support=support)

    def gradient(x: Array, dy: Array) -> Any:
        return whole(x, w, dy)

    norm = partial(norms.of_weight_gradient, plan)
    return Sums("dw", [x, dy], gradient, entries, plan.w_order, terms, norm, visited)


def _bias_gradient(x: Array, w: Array, dy: Array, plan: Plan, whole: Callable[..., Any]) -> Sums:
    support, terms, visited = _support(plan.x_order.to_kernel(dy))

    def entries(dy: Array) -> Entry:
        upstream = plan.x_order.to_kernel(dy)
        return partial(reference("naive").bias_gradient_entry, upstream, support=support)

    return Sums("db", [dy], partial(whole, x, w), entries, AxisOrder((0,)), terms, None, visited)


def _support(dy: Array) -> tuple[list[Shape] | None, int, float]:
    """Return the `(n, *position)` where dy is not zero, their count, and their share of all."""
    used = (dy != 0).any(axis=1)
    count = int(np.count_nonzero(used))
    if 2 * count >= used.size:
        return None, count, 1.0
    return [tuple(place) for place in np.argwhere(used).tolist()], count, max(count, 1) / used.size


def _input_entries(dy: Array, w: Array, plan: Plan) -> Entry:
    weights = plan.w_order.to_kernel(w)
    return partial(reference("naive").input_gradient_entry, dy, weights, plan.geometry)


def _input_terms(plan: Plan) -> int:
    """Return the most products in one entry of dx. A stride lets only some taps reach a cell."""
    g = plan.geometry
    gaps = [stride // math.gcd(stride, step) for stride, step in zip(g.stride, g.dilation)]
    taps = math.prod(math.ceil(size / gap) for size, gap in zip(g.kernel_size, gaps))
    return g.group_out_channels * taps


def _bordered(x: Array, plan: Plan) -> Any:
    x = plan.x_order.to_kernel(x)
    return add_border(ARRAYS, x, plan.border, plan.padding_mode) if plan.border else x


def _copies(plan: Plan) -> list[list[list[int]]]:
    """For each axis with a border and each cell of x, list the cells that hold a copy of it."""
    axes = []
    for bordered, (before, after) in zip(plan.geometry.input_size, plan.border):
        size = bordered - before - after
        sources = repeated_cells(np.arange(-before, size + after), size, plan.padding_mode)
        places: list[list[int]] = [[] for _ in range(size)]
        for place, source in enumerate(sources.tolist()):
            places[source].append(place)
        axes.append(places)
    return axes
