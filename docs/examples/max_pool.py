"""ResNet's max-pooling and its gradient: 3×3 windows, stride 2, one cell of padding."""

from itertools import product

import numpy as np

from convref.dtypes import Array


def max_pool(x: Array) -> Array:
    """x (N, C, H, W) -> y (N, C, ceil(H / 2), ceil(W / 2))."""
    # A window's maximum separates by axis. Rows go first, since NumPy reads them contiguously.
    rows = _pool_last_axis(x.swapaxes(2, 3)).swapaxes(2, 3)
    return _pool_last_axis(rows)


def _pool_last_axis(x: Array) -> Array:
    y = x[..., 0::2].copy(order="K")  # each window's centre
    between = x[..., 1::2]
    has_next, has_previous = y[..., : between.shape[-1]], y[..., 1:]
    np.maximum(has_next, between, out=has_next)
    np.maximum(has_previous, between[..., : has_previous.shape[-1]], out=has_previous)
    return y


def max_pool_gradient(x: Array, dy: Array) -> Array:
    """Send each window's gradient to its maximum: the first one in a tie, as PyTorch does."""
    y = max_pool(x)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    dx = np.zeros_like(padded)
    unclaimed = np.ones(y.shape, bool)
    height, width = x.shape[2:]
    for row, column in product(range(3), repeat=2):
        tap = np.s_[..., row : row + height : 2, column : column + width : 2]
        wins = unclaimed & (padded[tap] == y)
        dx[tap] += dy * wins
        unclaimed &= ~wins
    return dx[..., 1:-1, 1:-1]
