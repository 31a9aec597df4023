"""Convolution is a matrix product.

Copy each window of x into a column and flatten each filter into a row. BLAS then does the
arithmetic that `naive` does in loops. Read the files in this order:

    whole     the forward pass and both gradients, each as one product
    columns   im2col, which builds the column matrix, and col2im, its transpose
    chunked   the same products on pieces of that matrix, and on threads, for large jobs
    backend   the choice between the two, and the activations
"""

from .backend import NumpyBackend
from .columns import col2im, im2col

__all__ = ["NumpyBackend", "col2im", "im2col"]
