"""Winograd's minimal filtering: y, dx and dw with up to four times fewer multiplications.

matrices         the three transforms of one axis, derived from their interpolation points
boxes            copying a block of an image to and from a buffer
patches          cutting an image into blocks of patches, and transforming them
loop_nest        y and dx: those and the filters' transform, around the shared microkernel
weight_gradient  dw: the same algorithm, transposed
cost             which patch size is fastest, if any beats the direct kernel
backend          the hooks, and the fallback
"""

from .backend import WinogradBackend

__all__ = ["WinogradBackend"]
