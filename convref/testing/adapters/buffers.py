"""The `out` buffer of a function that has one: poisoned, with guard cells on both sides."""

import numpy as np

from ...dtypes import Array, DType
from ...geometry import Shape
from ..cases.memory import poison
from .adapter import CallFailed

FEWEST_GUARDS, MOST_GUARDS = 1024, 2**16  # on each side
GUARD = -(2.0**-7) / 3  # finite and small, so that adding to it shows as well
INTEGER_GUARD = 0x6D


class Buffer:
    """Room for one result.

    Attributes:
        array: What the function gets: contiguous, and full of poison.
    """

    def __init__(self, name: str, shape: Shape, dtype: DType) -> None:
        size = int(np.prod(shape))
        guards = min(max(size // 16 * 16, FEWEST_GUARDS), MOST_GUARDS)
        cells = np.full(size + 2 * guards, INTEGER_GUARD if dtype.kind in "iu" else GUARD, dtype)
        self._name, self._guard = name, cells[0]
        self._sides = {"past the end": cells[-guards:], "before the start": cells[:guards]}
        self.array = cells[guards:-guards].reshape(shape)
        self.array[...] = poison(dtype)

    def is_untouched(self) -> bool:
        """Whether every cell still holds the poison."""
        array = self.array.astype(np.float64)
        return bool((np.isnan(array) | (array == poison(self.array.dtype))).all())

    def result(self) -> Array:
        """Return what was written, or raise `CallFailed` if any of it fell outside."""
        for side, cells in self._sides.items():
            if count := np.count_nonzero(cells != self._guard):
                values = "1 value" if count == 1 else f"{count} values"
                raise CallFailed(f"wrote {values} {side} of {self._name}", "out of bounds")
        return self.array
