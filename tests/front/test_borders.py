from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal

MODES = ["reflect", "symmetric", "edge", "wrap"]


@pytest.mark.parametrize("mode", MODES)
def test_modes_equal_numpy_pad_at_any_width(naive, draw, mode):
    for size, before, after in product(range(1, 5), range(10), range(10)):
        cells = np.pad(np.arange(size), (before, after), mode)
        x, dy = np.arange(size)[None], draw(1, cells.size)
        options = {"padding": [(before, after)], "padding_mode": mode}
        assert_array_equal(naive.convolve(x, [[[1]]], **options)[0], cells)
        dx = naive.convolve_gradient(x, [[[1]]], dy, wrt="x", **options).dx
        assert_array_equal(dx[0], np.bincount(cells, dy[0]))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("padding", "pads"), [("same", [(0, 1), (1, 1)]), ([(0, 0), (5, 9)],) * 2, (4, [(4, 4)] * 2)]
)
def test_corners_and_named_padding(naive, draw, mode, padding, pads):
    x, w = draw(2, 2, 3, 4), draw(1, 2, 2, 3)
    y = naive.convolve(x, w, padding=padding, padding_mode=mode)
    assert_array_equal(y, naive.convolve(np.pad(x, [(0, 0), (0, 0), *pads], mode), w))


def test_an_empty_axis_has_nothing_to_repeat(naive):
    with pytest.raises(ValueError, match="no cells to repeat"):
        naive.convolve(np.ones((1, 0)), [[[1]]], padding=1, padding_mode="edge")
