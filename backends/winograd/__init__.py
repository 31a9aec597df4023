"""Winograd's minimal filtering: a 3×3 convolution with 2.25 or 4 times fewer multiplications.

matrices    the three transforms, derived from their interpolation points
patches     where each patch of the input and of the output lies
transforms  the input and output transforms, on vectors
filters     the transform of the weights, packed for the microkernel
loop_nest   those, around the shared microkernel
backend     which patch size to use, and when to fall back
"""

from .backend import WinogradBackend

__all__ = ["WinogradBackend"]
