"""Each row of the manual's table of other libraries' filters is true."""

import re
from pathlib import Path

import cv2
import numpy as np
import pytest
import scipy.ndimage
import scipy.signal

from convref import apply_filter, gaussian_filter

PAGE = Path(__file__).parents[2] / "docs/reference/filters.md"
ROWS = re.findall(
    r"^\| `((?:np|scipy|cv2)\..*?)` \| `(\w+_filter.*?)` \|",
    PAGE.read_text(encoding="utf-8"),
    re.M,
)


def test_the_table_has_each_library():
    assert {theirs.split(".")[0] for theirs, _ in ROWS} == {"np", "scipy", "cv2"}


@pytest.mark.parametrize(("theirs", "ours"), ROWS)
@pytest.mark.parametrize("taps", [4, 5])
def test_a_row_gives_the_same_numbers(theirs, ours, taps):
    rng = np.random.default_rng(0)
    names = {
        "np": np,
        "scipy": scipy,
        "cv2": cv2,
        "apply_filter": apply_filter,
        "gaussian_filter": gaussian_filter,
    }
    names |= {"x": rng.random(30), "photo": rng.random((30, 40))}
    names |= {"k": rng.random(taps), "kernel": rng.random((taps, taps))}
    expected, actual = eval(theirs, names), eval(ours, names)
    if taps == 4 and '"same"' in theirs:  # centred one cell away, as the page says
        expected, actual = expected[(np.s_[1:],) * actual.ndim], actual[(np.s_[:-1],) * actual.ndim]
    np.testing.assert_allclose(actual, expected, rtol=1e-12)
