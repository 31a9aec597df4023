"""Softmax shifted by each row's maximum, and its gradient without a Jacobian in memory."""

import numpy as np


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def gradient(y, dy, axis=-1):
    return y * (dy - (y * dy).sum(axis, keepdims=True))
