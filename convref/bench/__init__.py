"""The benchmark: every backend beside the peers that are installed, verified and then timed."""

from .layers import LAYERS, Layer
from .results import Record, Results

__all__ = ["LAYERS", "Layer", "Record", "Results"]
