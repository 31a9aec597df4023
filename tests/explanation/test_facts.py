"""The numbers that explain gives, and how it prints them."""

import numpy as np
import pytest

import convref

be = convref.get_backend("numpy")


def test_a_stem():
    facts = convref.explain((8, 3, 224, 224), (64, 3, 7, 7), stride=2, padding=3)
    assert facts.output_shape == (8, 64, 112, 112)
    assert facts.padding == ((3, 3), (3, 3))
    assert facts.receptive_field == (7, 7)
    assert facts.flops == 2 * 147 * 8 * 64 * 112 * 112
    assert facts.column_shape == (147, 8 * 112 * 112)
    assert facts.column_bytes == 4 * 147 * 8 * 112 * 112
    assert "H: (3 + 224 + 3 - 7) // 2 + 1 = 112" in str(facts)


def test_unread_cells_of_two_axes_are_counted_once():
    facts = convref.explain(
        (6, 10, 1), (1, 3, 1, 1), stride=2, dilation=(1, 2), layout="HWC", kernel_layout="HWIO"
    )
    assert facts.unread_count == 60 - 3 * 5
    assert facts.receptive_field == (1, 5)
    assert "H: at 1, 3, 5\n" in str(facts)


@pytest.mark.parametrize("mode", ["zeros", "reflect", "symmetric", "edge", "wrap"])
def test_unread_cells_are_those_without_a_gradient(mode):
    random = np.random.default_rng(len(mode))
    for _ in range(200):
        size, taps, stride, dilation = random.integers(
            1, [random.choice([30, 400]), 6, 8, 8]
        ).tolist()
        before, after = random.integers(0, 7, 2).tolist()
        after = max(after, (taps - 1) * dilation + 1 - size - before)
        options = {"stride": stride, "dilation": dilation, "padding": [(before, after)]}
        x, w = np.ones((1, size)), np.ones((1, 1, taps))
        facts = convref.explain(x.shape, w.shape, padding_mode=mode, **options)
        dy = np.ones(facts.output_shape)
        dx = be.convolve_gradient(x, w, dy, wrt="x", padding_mode=mode, **options).dx
        unread = np.flatnonzero(dx == 0).tolist()
        assert facts.unread_count == len(unread)
        assert facts.axes[0].first_unread == tuple(unread[:8])


def test_huge_shapes_are_never_walked():
    facts = convref.explain((1, 1, 10**17, 10**17), (1, 1, 10**4 + 1, 1), stride=(2, 10**5))
    assert facts.axes[0].first_unread == (10**17 - 1,)
    assert facts.axes[1].unread_count == 10**17 - 10**12
    assert "and 99,998,999,999,999,992 more" in str(facts)


@pytest.mark.parametrize(
    ("size", "taps", "options"),
    [
        (10**17, 10**9, {}),
        (10**17, 10**6, {"stride": 10**7}),
        (9, 1, {"stride": 2, "padding": 10**12, "padding_mode": "wrap"}),
    ],
)
def test_limits(size, taps, options):
    with pytest.raises(ValueError, match="too large to explain"):
        convref.explain((1, size), (1, 1, taps), **options)


def test_an_empty_input_prints():
    assert "No equivalent call" in str(convref.explain((0, 1, 4), (1, 1, 3)))


@pytest.mark.parametrize(("size", "agree"), [(224, False), (225, True)])
def test_stride_two_same_ported_as_padding_one(size, agree):
    random = np.random.default_rng(0)
    x, w = random.normal(size=(1, size, size, 3)), random.normal(size=(3, 3, 3, 4))
    options = convref.frameworks.from_tensorflow([1, 2, 2, 1], "SAME")
    ported = options | {"padding": 1}
    right, port = be.convolve(x, w, **options), be.convolve(x, w, **ported)
    assert right.shape == port.shape
    matching = np.isclose(right, port).mean()
    assert matching == 1 if agree else matching < 0.001

    for spelling in (options, ported):
        facts = convref.explain(x.shape, w.shape, **spelling)
        (warning,) = facts.warnings
        assert warning.startswith("H, W: TensorFlow's SAME and padding=1")
        assert ("different values at size 224" in warning) != agree
        assert "agree at size 225" in warning
        assert "Warning" in str(facts)


@pytest.mark.parametrize(("taps", "stride", "padding"), [(3, 1, 1), (1, 2, 0), (3, 2, 0)])
def test_no_warning_without_the_trap(taps, stride, padding):
    assert not convref.explain((1, 224), (1, 1, taps), stride=stride, padding=padding).warnings
