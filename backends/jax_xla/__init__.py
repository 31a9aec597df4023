"""Hand it to a compiler: write the formula once, and let JAX and XLA do the rest.

convolution  the formulas
backend      the kernels, each a compiled formula
arrays       the two kinds of call, with NumPy's arrays and with JAX's
sharding     what several devices need; skip it on a first reading
"""

import os
import sys

if "jax" not in sys.modules:  # a program that has loaded JAX has settings of its own
    # JAX would take three quarters of a GPU's memory at its first call.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

try:
    import jax  # noqa: F401
except ImportError as error:
    raise ImportError(f"{error}; install JAX with: pip install 'jax>=0.8'") from error

from .backend import JaxBackend

__all__ = ["JaxBackend"]
