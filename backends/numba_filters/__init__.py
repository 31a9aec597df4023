"""`apply_filter` on the `numba` backend: a direct sum, or an FFT that is as accurate as one.

choice         which of the two is cheaper for the shapes
direct         direct sums over a photo or a signal, separable or not
images         how those sums read the data and its border
blocks         the FFT's blocks, shared between threads
proven         one block: each output is proven to be within its bound, or else summed directly
methods        the ways to run the FFT, each with a bound on its error
windows        facts about single windows: what they hold, and their direct sums
memory_orders  views with any strides
"""

from .choice import filter_into

__all__ = ["filter_into"]
