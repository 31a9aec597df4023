"""Chapter 12: a layer in eight bits.

This is right while every zero point is 0 and nothing saturates. Bring in the three zero points,
and keep y in range. x is int8 or uint8, and y has the same dtype.

convref check eight_bits.py:conv --exercise --op convolve_quantized --ndim 1 --max-terms 200 --skip per_channel,per_channel_zero --require bias,padding,x_zero,w_zero,y_zero
"""

import numpy as np


def conv(x, w, bias=None, *, x_scale, x_zero, w_scale, w_zero, y_scale, y_zero, padding=0):
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding)])
    cells, weights = padded.astype(np.int32), w.astype(np.int32)
    windows = np.lib.stride_tricks.sliding_window_view(cells, w.shape[2], axis=2)
    sums = np.einsum("ncpt,oct->nop", windows, weights)  # sum over channels c and taps t
    if bias is not None:
        sums += bias[:, None]
    steps = np.rint(sums.astype(np.float32) * (x_scale * w_scale / y_scale))
    return steps.astype(np.int32).astype(x.dtype)
