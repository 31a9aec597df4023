"""Chapter 11: convolve by multiplying spectra."""

import numpy as np


def convolve(x, w):
    """x (N, C, H, W), w (O, C, A, B) -> y (N, O, H - A + 1, W - B + 1)."""
    size, (rows, columns) = x.shape[2:], w.shape[2:]
    inputs = np.fft.rfft2(x, size)
    filters = np.fft.rfft2(w[:, :, ::-1, ::-1], size)
    circular = np.fft.irfft2(np.einsum("nchw,ochw->nohw", inputs, filters), size)
    # The end of the full convolution has wrapped round onto its first cells.
    return circular[:, :, rows - 1 :, columns - 1 :].astype(x.dtype)
