"""Convolution and the small operations around it, behind one interface.

>>> import convref
>>> be = convref.get_backend("numpy")
>>> be.convolve([[1, 2, 3]], [[[1, 10]]])
array([[21., 32.]])
"""

from importlib import import_module
from typing import TYPE_CHECKING

from . import shapes
from .backend import Backend, Description, Gradients
from .geometry import Geometry
from .options import Options
from .plan import output_shape
from .prepared import PreparedConvolution
from .registry import BackendUnavailableError, available_backends, backend_names, get_backend

if TYPE_CHECKING:
    from . import testing as testing
    from .testing.checker import check
else:

    def __getattr__(name):
        """Load the checker on first use."""
        if name not in ("check", "testing"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        testing = import_module(".testing", __name__)
        return testing.check if name == "check" else testing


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
    "check",
    "get_backend",
    "output_shape",
    "shapes",
]
