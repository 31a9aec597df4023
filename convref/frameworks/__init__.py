"""Other frameworks' layers as convref's options. No framework is imported.

Each function returns a dict, so that `be.convolve(x, w, bias, **options)` reproduces the layer
with the framework's own arrays, untransposed. For a transposed layer the dict holds
`output_padding`, which `convolve_transpose` takes and `convolve` rejects.
"""

from .onnx_nodes import from_onnx
from .tensorflow_nodes import from_tensorflow
from .torch_modules import from_torch

__all__ = ["from_onnx", "from_tensorflow", "from_torch"]
