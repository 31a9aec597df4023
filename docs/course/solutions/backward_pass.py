"""The backward pass: each product of the forward pass sends a share to each of its factors."""

import numpy as np


def gradient(x, w, dy, stride=1):
    dx, dw = np.zeros(x.shape, x.dtype), np.zeros(w.shape, w.dtype)
    taps = w.shape[2]
    for n, o, p in np.ndindex(dy.shape):
        cells = slice(p * stride, p * stride + taps)
        # Forward, this was: y[n, o, p] = bias[o] + np.sum(w[o] * x[n, :, cells])
        dx[n, :, cells] += dy[n, o, p] * w[o]
        dw[o] += dy[n, o, p] * x[n, :, cells]
    return dx, dw, dy.sum(axis=(0, 2))
