"""The hunt's end: the dtype is kept, NaN shows, and the last block may be a short one."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

BLOCK = 8  # channels at a time


def conv(x, w):
    windows = sliding_window_view(x, w.shape[2:], axis=(2, 3))
    y = np.zeros((len(x), len(w), *windows.shape[2:4]), x.dtype)
    for start in range(0, x.shape[1], BLOCK):
        channels = slice(start, start + BLOCK)
        part = np.einsum("ncpqst,ocst->nopq", windows[:, channels], w[:, channels])
        y += part
    return y
