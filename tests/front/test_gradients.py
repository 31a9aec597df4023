import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convref
from convref.front.options import PADDING_MODES, PADDING_NAMES


@pytest.mark.parametrize("seed", range(40))
def test_the_adjoint_identity(naive, draw, seed):
    """<convolve(x, w), dy> = <x, dx> = <w, dw>, for any x and w, since the map is bilinear."""
    random = np.random.default_rng(seed)
    ndim, groups = 1 + seed % 4, 1 + seed % 3
    options = {
        "stride": random.integers(1, 4, ndim),
        "dilation": random.integers(1, 3, ndim),
        "padding": random.choice(PADDING_NAMES) if seed % 3 else random.integers(0, 3, (ndim, 2)),
        "padding_mode": PADDING_MODES[seed % 5],
        "groups": groups,
    }
    x = draw(2, 2 * groups, *random.integers(3, 5, ndim) if ndim < 4 else [3] * 4)
    w = draw(groups, 2, *random.integers(1, 3, ndim))
    dy = draw(*convref.output_shape(x.shape, w.shape, **options))
    dx, dw, _ = naive.convolve_gradient(x, w, dy, **options)
    other_x, other_w = draw(*x.shape), draw(*w.shape)
    assert np.vdot(naive.convolve(other_x, w, **options), dy) == np.vdot(other_x, dx)
    assert np.vdot(naive.convolve(x, other_w, **options), dy) == np.vdot(other_w, dw)


def central_differences(loss, array, step):
    slopes = np.empty_like(array)
    for index in np.ndindex(array.shape):
        nudge = np.zeros_like(array)
        nudge[index] = step
        slopes[index] = (loss(array + nudge) - loss(array - nudge)) / (2 * step)
    return slopes


@pytest.mark.parametrize("mode", PADDING_MODES)
def test_convolution_against_finite_differences(naive, draw, mode):
    options = {"stride": (2, 1), "padding": [(3, 1), (0, 1)], "padding_mode": mode, "groups": 2}
    operands = {"x": draw(1, 2, 3, 2), "w": draw(4, 1, 2, 2), "bias": draw(4)}
    dy = draw(1, 4, 3, 2)
    gradients = naive.convolve_gradient(operands["x"], operands["w"], dy, **options)
    for name, gradient in zip(operands, gradients):

        def loss(value, name=name):
            return np.vdot(naive.convolve(**operands | {name: value}, **options), dy)

        assert_array_equal(gradient, central_differences(loss, operands[name], step=1))


@pytest.mark.parametrize(
    ("name", "axis"), [("relu", ()), ("tanh", ()), ("sigmoid", ()), ("softmax", (0,))]
)
def test_activations_against_finite_differences(naive, draw, name, axis):
    forward, backward = getattr(naive, name), getattr(naive, f"{name}_gradient")
    x, dy = draw(3, 4) / 2, draw(3, 4)
    slopes = central_differences(lambda x: np.vdot(forward(x, *axis), dy), x, step=1e-5)
    assert_allclose(backward(forward(x, *axis), dy, *axis), slopes, rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("wrt", "fields", "kernels"),
    [
        ("x", ["dx"], {"_input_gradient"}),
        ("bias", ["db"], {"_bias_gradient"}),
        (["bias", "w", "w"], ["dw", "db"], {"_weight_gradient", "_bias_gradient"}),
    ],
)
def test_only_what_wrt_names_is_computed(naive, kernel_calls, wrt, fields, kernels):
    gradients = naive.convolve_gradient([[1, 2]], [[[1]]], [[1, 1]], wrt=wrt)
    assert [field for field, value in gradients._asdict().items() if value is not None] == fields
    assert sorted(name for name, _ in kernel_calls) == sorted(kernels)


@pytest.mark.parametrize("wrt", ["dx", "xw", ("x", "b"), None, 0])
def test_bad_wrt(naive, wrt):
    with pytest.raises(ValueError, match=r"wrt=.* must be one or more of"):
        naive.convolve_gradient([[1]], [[[1]]], [[1]], wrt=wrt)


@pytest.mark.parametrize("dy", [1, [[1]], [[[1, 1]]]])
def test_dy_is_never_broadcast(naive, dy):
    with pytest.raises(ValueError, match=r"dy has shape .* the output has shape \(1, 2\)"):
        naive.convolve_gradient([[1, 2]], [[[1]]], dy)
