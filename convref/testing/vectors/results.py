"""Reads what the other side wrote back."""

from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError

import numpy as np

from ...dtypes import Array
from ..expectations.expectation import Expectation, Mismatch
from ..expectations.formats import holds_numbers
from .words import read_words


@dataclass(frozen=True, eq=False)
class Result:
    """One array from the other side.

    Attributes:
        path: Its file.
        values: Its values.
        unknown: By flat position, the words that have an x or z digit.
    """

    path: Path
    values: Array
    unknown: dict[int, str] = field(default_factory=dict)

    def fault(self, expected: Expectation) -> Mismatch | None:
        """Return the first thing that is wrong. An unknown word is wrong whatever was expected."""
        found = expected.compare(self.values).mismatch
        if not self.unknown:
            return found
        first = min(self.unknown)
        index = tuple(map(int, np.unravel_index(first, self.values.shape)))
        if found and found.index and found.index < index:
            return found
        right = (int if expected.dtype.kind in "iu" else float)(expected.values[index])
        return Mismatch("value", expected.name, right, self.unknown[first], index)


def read_result(stem: Path, like: Expectation) -> Result | None:
    """Return the result in `stem.hex` or `stem.npy`, or None if there is neither.

    Raises:
        ValueError: It cannot be read. The message names the file, and the line of a dump.
    """
    paths = [path for path in map(stem.with_suffix, (".hex", ".npy")) if path.exists()]
    if not paths:
        return None
    if len(paths) > 1:
        raise ValueError(f"{stem} is there as both .hex and .npy; remove the older one")
    (path,) = paths
    try:
        return (_read_hex if path.suffix == ".hex" else _read_npy)(path, like)
    except (ValueError, OSError, TokenError) as error:  # NumPy parses a header as Python
        raise ValueError(f"{path}, {error}") from None


def _read_hex(path: Path, like: Expectation) -> Result:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    values, unknown = read_words(text, like.dtype, like.values.size)
    return Result(path, values.reshape(like.values.shape), unknown)


def _read_npy(path: Path, like: Expectation) -> Result:
    mapped = np.lib.format.open_memmap(path, mode="r")  # so a garbled shape allocates nothing
    values = np.array(mapped, mapped.dtype.newbyteorder("="))
    if like.dtype.name == "bfloat16" and values.dtype.name in ("uint16", "void16"):
        values = values.view(like.dtype)
    if not holds_numbers(values.dtype):
        raise ValueError(f"it holds {values.dtype}, not {like.dtype}")
    if values.ndim == 1 and values.size != like.values.size:
        raise ValueError(f"it has {values.size} values, not {like.values.size}")
    return Result(path, values.reshape(like.values.shape) if values.ndim == 1 else values)
