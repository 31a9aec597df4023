"""Convolution and the small operations around it, behind one interface.

>>> import convref
>>> be = convref.get_backend("numpy")
>>> be.convolve([[1, 2, 3]], [[[1, 10]]])
array([[21., 32.]])
"""

from importlib import import_module
from typing import TYPE_CHECKING

from . import shapes
from .backend import Backend, Description
from .filtering import apply_filter, gaussian_filter
from .front.convolution import Gradients
from .front.options import Options
from .front.plan import output_shape
from .geometry import Geometry
from .prepared import PreparedConvolution
from .registry import BackendUnavailableError, available_backends, backend_names, get_backend

if TYPE_CHECKING:
    from . import frameworks, quantized
    from . import testing as testing
    from .drawing import draw
    from .explanation import explain
    from .testing.checker import check

    __version__: str
else:

    def __getattr__(name):
        """Load the tools and the version on first use."""
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        module_of = {"check": "testing", "draw": "drawing", "explain": "explanation"}
        if name in module_of:
            return getattr(import_module(f".{module_of[name]}", __name__), name)
        if name in ("explanation", "frameworks", "quantized", "testing"):
            return import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Backend",
    "BackendUnavailableError",
    "Description",
    "Geometry",
    "Gradients",
    "Options",
    "PreparedConvolution",
    "apply_filter",
    "available_backends",
    "backend_names",
    "check",
    "draw",
    "explain",
    "frameworks",
    "gaussian_filter",
    "get_backend",
    "output_shape",
    "quantized",
    "shapes",
]
