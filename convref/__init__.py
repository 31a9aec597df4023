"""Convolution and the small operations around it, behind one interface.

>>> import convref
>>> be = convref.get_backend("numpy")
>>> be.convolve([[1, 2, 3]], [[[1, 10]]])
array([[21., 32.]])
"""

from . import shapes
from .backend import Backend, Description, Gradients
from .geometry import Geometry
from .options import Options
from .plan import output_shape
from .prepared import PreparedConvolution
from .registry import BackendUnavailableError, available_backends, backend_names, get_backend

__all__ = [
    "Backend",
    "BackendUnavailableError",
    "Description",
    "Geometry",
    "Gradients",
    "Options",
    "PreparedConvolution",
    "available_backends",
    "backend_names",
    "get_backend",
    "output_shape",
    "shapes",
]
