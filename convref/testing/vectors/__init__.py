"""Test vectors: cases in files, for code that Python cannot call.

`writing` takes cases from `choosing`, and stores each as a `Vector` that `manifest` describes.
`exports` gives the other side its arrays, in `words` or in a C `header`. `judging` reads what
comes back through `results`, and has `diagnosis` explain what is wrong.
"""

from .judging import check_results
from .writing import write_vectors

__all__ = ["check_results", "write_vectors"]
