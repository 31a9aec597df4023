"""Chapter 12: a layer in eight bits."""

import numpy as np


def conv(x, w, bias=None, *, x_scale, x_zero, w_scale, w_zero, y_scale, y_zero, padding=0):
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding)], constant_values=x_zero)
    cells, weights = padded.astype(np.int32) - x_zero, w.astype(np.int32) - w_zero
    windows = np.lib.stride_tricks.sliding_window_view(cells, w.shape[2], axis=2)
    sums = np.einsum("ncpt,oct->nop", windows, weights)  # sum over channels c and taps t
    if bias is not None:
        sums += bias[:, None]
    steps = np.rint(sums.astype(np.float32) * (x_scale * w_scale / y_scale))
    limits = np.iinfo(x.dtype)
    return np.clip(steps + y_zero, limits.min, limits.max).astype(x.dtype)
