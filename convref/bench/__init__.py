"""The benchmark: every backend beside the peers that are installed, verified and then timed."""

from .launch import PARTS, Request, run_benchmark
from .layers import LAYERS, Layer
from .results import Record, Results
from .targets import Target, targets

__all__ = [
    "LAYERS",
    "PARTS",
    "Layer",
    "Record",
    "Request",
    "Results",
    "Target",
    "run_benchmark",
    "targets",
]
