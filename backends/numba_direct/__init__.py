"""Direct convolution: no column matrix, but one microkernel, SIMD and threads.

Read `simd/microkernel.py` first, and then these in order:

    axes             which cells each result reads, and the classes that padding makes
    tables           those as offsets, for the microkernel
    loop_nest        the loops around it, for y and dx
    weight_gradient  the loops for dw
    weights          packing the weights into panels
    thin             microkernels along the rows, for layers with few output channels
    problem          which microkernel a layer gets
    blocking         how large its blocks are
    backend          the hooks

`formulas`, `elementwise` and `reductions` have the small operations, `filters` has
`apply_filter`, and `arrays` fast copies.
"""

from .backend import NumbaBackend

__all__ = ["NumbaBackend"]
