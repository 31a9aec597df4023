"""Stands in for `skimage.data`, so that one snippet gets its photo in the page and at home.

The build saves the photos beside this file.
"""

from pathlib import Path

import numpy as np


def camera():
    """A man with a camera, by Lav Varshney (CC0)."""
    return np.load(Path(__file__).with_name("camera.npy"))


def chelsea():
    """Chelsea the cat, by Stefan van der Walt (CC0)."""
    return np.load(Path(__file__).with_name("chelsea.npy"))
