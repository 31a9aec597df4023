"""The normwise error model admits Winograd and FFT, and still no fault."""

from itertools import chain

import numpy as np
import pytest
import scipy.signal

import convref
from convref.testing import Checker, assert_convolution, expect_convolution, expect_gradients
from convref.testing.mistakes import MISTAKES

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("always_winograd")]

CONVOLUTION_MISTAKES = [name for name, each in MISTAKES.items() if each.op == "convolve"]
TRANSFORMS = [name for name in ("winograd", "fft") if name in convref.backend_names()]


def by_scipy(x, w):
    products = scipy.signal.fftconvolve(x[:, None], w[None, :, :, ::-1, ::-1], "valid", axes=(3, 4))
    return products.sum(axis=2)


def test_a_users_fft_passes_only_under_it():
    options = {"skip": "nan", "max_terms": 20_000}
    assert not convref.check(by_scipy, **options)
    report = convref.check(by_scipy, accuracy="normwise", **options)
    assert report.passed, report
    assert "componentwise accuracy" in report.untested


@pytest.mark.parametrize("name", CONVOLUTION_MISTAKES)
def test_every_mistake_is_still_caught(name):
    mistake = MISTAKES[name]
    checker = Checker(
        mistake.function, gradient=mistake.gradient, accuracy="normwise", **mistake.keywords
    )
    small_first = sorted(checker.checks, key=lambda check: check.case.work > 10_000)
    outcomes = chain(map(checker.run, small_first), checker.search(checker.operations[-1]))
    assert any(outcome.faults for outcome in outcomes)


@pytest.mark.parametrize("rounded", ["x", "w", "dy"])
def test_the_probe_catches_tf32_in_any_one_operand(rounded):
    be = convref.get_backend("numpy")

    def tf32(**arrays):
        bits = arrays[rounded].astype(np.float32).view(np.uint32) if rounded in arrays else None
        narrow = {} if bits is None else {rounded: ((bits + 0x1000) >> 13 << 13).view(np.float32)}
        return arrays | narrow

    checker = Checker(
        lambda x, w: be.convolve(**tf32(x=x, w=w)),
        gradient=lambda x, w, dy: be.convolve_gradient(**tf32(x=x, w=w, dy=dy)),
        accuracy="normwise",
        skip="float64",
    )
    probes = [check for check in checker.checks if check.case.data.startswith("probe")]
    assert any(checker.run(check).faults for check in probes)


def test_the_bound_is_the_documented_one():
    x, w = np.float32([[[1, -8, 2, 1]]]), np.float32([[[1, -2]], [[0, 4]]])
    unit = (2 + 512) * 2.0**-24
    y = expect_convolution(x, w, np.float32([5, 0])).under("normwise")
    np.testing.assert_allclose(y.allowed[0, :, 0], unit * np.array([8 * 3 + 5, 8 * 4]), rtol=1e-5)
    dx, dw, db = expect_gradients(x, w, np.float32([[[1, 0, 2], [0, 0, -1]]]))
    np.testing.assert_allclose(dx.under("normwise").allowed, 515 * 2.0**-24 * 2 * 7, rtol=1e-5)
    np.testing.assert_allclose(
        dw.under("normwise").allowed[:, 0, 0], unit * 8 * np.array([3, 1]), rtol=1e-5
    )
    assert db.under("normwise") is db


def test_an_unknown_model_is_refused():
    with pytest.raises(ValueError, match="accuracy='loose' is not one of"):
        convref.check(by_scipy, accuracy="loose")


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38])
def test_one_wild_cell_does_not_ruin_the_image(name, value):
    x, w = np.ones((1, 1, 40, 40), np.float32), np.full((1, 1, 3, 3), 4, np.float32)
    x[0, 0, 20, 20] = value
    y = convref.get_backend(name).convolve(x, w)
    if name == "fft" and not np.isfinite(value):  # it keeps its transform for the other windows
        assert np.count_nonzero(~np.isfinite(y)) == 9
        assert_convolution(y, x, w, accuracy="normwise")
        np.testing.assert_allclose(y[np.isfinite(y)], 36, rtol=1e-6)
    else:
        assert np.count_nonzero(y != 36) == 9
        assert_convolution(y, x, w)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_the_worst_known_input_stays_within_the_bound(name):
    rng = np.random.default_rng(0)
    x = (rng.uniform(0.9, 1, (1, 1, 400, 400)) * rng.choice([-1, 1], (400, 400))).astype(np.float32)
    w = np.eye(9, dtype=np.float32).reshape(9, 1, 3, 3) * np.float32(1.1)
    assert_convolution(convref.get_backend(name).convolve(x, w), x, w, accuracy="normwise")


@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_every_long_sum_that_is_chosen_can_be_judged(ndim):
    be = convref.get_backend("numpy")
    checker = Checker(
        lambda x, w, bias=None: be.convolve(x, w, bias),
        accuracy="normwise",
        ndim=ndim,
        include="float16",
    )
    long = [check for check in checker.checks if check.case.longest_sum >= 1_000]
    assert {(each.case.data, each.case.dtype) for each in long} >= {
        ("integers", "float32"),
        ("reals", "float64"),
    }
    assert [checker.run(check).skipped for check in long] == [None] * len(long)
