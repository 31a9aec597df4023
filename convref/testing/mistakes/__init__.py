"""A gallery of mistakes that people make in convolutions and activations.

It tests the checker, gives the diagnosis its names, and serves as exercises. Each mistake is a
short function over the right convolution in `correct`, and its docstring is the lesson.

>>> MISTAKES["flipped_kernel"].description
'the kernel is flipped'
"""

from . import (
    activations,
    channels,
    gradients,
    indexing,
    memory,
    narrow,
    padding,
    precision,
    quantization,
    state,
    tiles,
)
from .mistake import Mistake, mistakes_in

THEMES = (
    indexing,
    padding,
    channels,
    gradients,
    tiles,
    memory,
    state,
    precision,
    narrow,
    quantization,
    activations,
)
MISTAKES: dict[str, Mistake] = {each.name: each for theme in THEMES for each in mistakes_in(theme)}

__all__ = ["MISTAKES", "THEMES", "Mistake"]
