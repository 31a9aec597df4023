"""Chapter 9: finish a register tile.

The kernel keeps two filters' sums in registers, so each cell that it loads is
used twice. But not every layer is a whole number of tiles. Deal with the
edge, and keep the inner loop as it is.

convref check register_tile.py:convolve --ndim 1
"""

import numpy as np
from numba import njit


@njit(boundscheck=True)  # while you work, a bad index is an error and not a crash
def add_tiles(y, x, w):
    for n in range(len(x)):
        for upper in range(0, len(w) - 1, 2):
            lower = upper + 1
            for p in range(y.shape[2]):
                upper_sum, lower_sum = y[n, upper, p], y[n, lower, p]
                for c in range(w.shape[1]):
                    for t in range(w.shape[2]):
                        cell = x[n, c, p + t]
                        upper_sum += w[upper, c, t] * cell
                        lower_sum += w[lower, c, t] * cell
                y[n, upper, p], y[n, lower, p] = upper_sum, lower_sum


def convolve(x, w):
    """x (N, C, L), w (O, C, K) -> y (N, O, L - K + 1)."""
    y = np.zeros((len(x), len(w), x.shape[2] - w.shape[2] + 1), x.dtype)
    add_tiles(y, x.copy(), w.copy())  # one memory order, so Numba compiles once per dtype
    return y
