"""Filters: one kernel over a photo or a signal, with no batch or channel axes to set up.

functions  `apply_filter` and `gaussian_filter`
arguments  what they accept, and their errors
job        one checked call, a block at a time
missing    leaving NaNs and masked cells out
kernels    complex numbers and constant borders, as filters of real numbers
separable  a kernel as one factor for each axis
blocks     cutting an array into blocks, and reading each with its border
passes     filtering those blocks, one factor after the other
in_place   writing a result over its own data
lazy       Dask arrays
"""

from .functions import apply_filter, gaussian_filter

__all__ = ["apply_filter", "gaussian_filter"]
