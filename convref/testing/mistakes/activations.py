"""Activations and broadcasting: textbook formulas that floating point does not forgive."""

import numpy as np

from ...dtypes import Array
from .mistake import mistake


@mistake("the softmax gradient leaves out the Jacobian's cross terms", op="softmax_gradient")
def softmax_gradient_without_jacobian(y: Array, dy: Array, axis: int = -1) -> Array:
    """Each output of softmax depends on its whole row, so its gradient is not entry by entry. It
    is `y * (dy - sum(y * dy))`, and each row of it sums to zero.
    """
    return y * dy


@mistake("softmax does not subtract the row's maximum", op="softmax")
def softmax_unshifted(x: Array, axis: int = -1) -> Array:
    """In float32, `exp` overflows at 89, and infinity over infinity is NaN. Subtracting a row's
    maximum changes nothing in the mathematics, and keeps every power at or below one.
    """
    powers = np.exp(x)
    return np.asarray(powers / powers.sum(axis, keepdims=True))


@mistake("softmax subtracts the maximum of the whole array", op="softmax")
def softmax_shifted_globally(x: Array, axis: int = -1) -> Array:
    """Nothing overflows, but a row far below the largest one underflows to zero over zero. Take
    the maximum along the axis.
    """
    powers = np.exp(x - x.max())
    return np.asarray(powers / powers.sum(axis, keepdims=True))


@mistake("softmax always runs along the last axis", op="softmax")
def softmax_ignores_axis(x: Array, axis: int = -1) -> Array:
    """The argument is accepted and never used. For channels-first images the classes are on axis
    one. Pass `axis` to the maximum and to the sum.
    """
    powers = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


@mistake("tanh is computed as a ratio of exponentials", op="tanh")
def tanh_from_exponentials(x: Array) -> Array:
    """Near zero the subtraction cancels most of the digits, and far from zero the ratio is
    infinity over infinity. Use `expm1` on `-2 * abs(x)`, and restore the sign.
    """
    return np.asarray((np.exp(x) - np.exp(-x)) / (np.exp(x) + np.exp(-x)))


@mistake("sigmoid is computed from tanh, which loses its small values", op="sigmoid")
def sigmoid_from_tanh(x: Array) -> Array:
    """The identity is exact, but for negative x it adds one to nearly minus one. In float32,
    `sigmoid(-20)` comes out as 0, and its logarithm as minus infinity. Divide `exp(x)` by
    `1 + exp(x)` there.
    """
    return np.asarray((1 + np.tanh(x / 2)) / 2)


@mistake("the sigmoid gradient applies sigmoid a second time", op="sigmoid_gradient")
def sigmoid_applied_twice(y: Array, dy: Array) -> Array:
    """The derivative is `s * (1 - s)`, where `s` is sigmoid's output. The backward pass is given
    that output, not the input. Use it as it is.
    """
    output = 1 / (1 + np.exp(-y))
    return np.asarray(dy * output * (1 - output))


@mistake("relu turns NaN into zero", op="relu")
def relu_hides_nan(x: Array) -> Array:
    """Every comparison with NaN is false, so NaN takes the `else` branch. Put the input in that
    branch: `0 if x < 0 else x`.
    """
    return np.where(x > 0, x, 0)


@mistake("the relu gradient lets dy through where the output is zero", op="relu_gradient")
def relu_gradient_never_blocks(y: Array, dy: Array) -> Array:
    """On the input, `<` and `<=` differ at one point. The output is never negative, so there `<`
    blocks nothing at all. Block where `y <= 0`.
    """
    return np.where(y < 0, 0, dy)


@mistake("broadcasting repeats the flat array", op="add")
def broadcast_by_repeating(a: Array, b: Array) -> Array:
    """Indexing with `i % size` broadcasts a row, which is the common case. A column needs each
    entry repeated in place. Give each axis of length one a stride of zero.
    """
    shape = np.broadcast_shapes(a.shape, b.shape)
    return np.asarray(np.resize(a, shape) + np.resize(b, shape))
