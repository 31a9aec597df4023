"""Direct convolution: no column matrix, but one microkernel, SIMD and threads.

Read `simd/microkernel.py` first, and then these in order:

    axes             which cells each result reads, and the classes that padding makes
    tables           those as offsets, for the microkernel
    dense            the loop nest of y and dx
    weights          packing the weights for it
    weight_gradient  the loop nest of dw
    thin             kernels along the rows, for layers with few output channels
    problem          which of them a layer gets
    backend          the hooks

`formulas`, `elementwise` and `reductions` have the small operations, and `arrays` fast copies.
"""

from .backend import NumbaBackend

__all__ = ["NumbaBackend"]
