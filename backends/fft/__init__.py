"""Convolution by the fast Fourier transform, whose cost hardly grows with the kernel.

signals      arrays placed on a line of coordinates, and how to cut and lay them out
overlap_add  one sum of convolutions, a block at a time
sizes        how large the blocks are
backend      the forward pass and both gradients, each as such a sum
"""

try:
    import scipy.fft  # noqa: F401
except ImportError as error:
    raise ImportError(f"{error}; install it with `pip install scipy`") from error

from .backend import FftBackend

__all__ = ["FftBackend"]
