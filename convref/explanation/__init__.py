"""What a convolution does, worked out from its shapes. `convref.explain` is the way in."""

from .axis import Axis
from .calls import Call
from .explanation import Explanation
from .facts import explain

__all__ = ["Axis", "Call", "Explanation", "explain"]
