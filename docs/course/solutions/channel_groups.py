"""Groups: filter o belongs to group o // (filters / groups), and reads that group's channels."""

import numpy as np


def conv(x, w, bias=None, groups=1):
    batch, _, size = x.shape
    filters, group_channels, taps = w.shape
    y = np.zeros((batch, filters, size - taps + 1), x.dtype)
    for n, o, p in np.ndindex(y.shape):
        first = o // (filters // groups) * group_channels
        patch = x[n, first : first + group_channels, p : p + taps]
        y[n, o, p] = np.sum(w[o] * patch)
        if bias is not None:
            y[n, o, p] += bias[o]
    return y
