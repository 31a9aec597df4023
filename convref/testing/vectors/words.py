"""Hexadecimal words, as Verilog's `$readmemh` reads them and as simulators dump them."""

import re
from collections.abc import Iterator

import numpy as np

from ...dtypes import Array, DType

COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
ADDRESS = re.compile(r"@(0x)?[0-9a-f]+")
WORD = re.compile(r"[0-9a-fxz]+")
PREFIXED = re.compile(r"0x[0-9a-fxz]+|0")  # printf's %#x gives a bare 0
SHOWN_CHARACTERS = 24


def bits_of(array: Array) -> Array:
    """Return each value's bits as an unsigned integer."""
    return array.view(f"u{array.itemsize}")


def write_words(array: Array) -> str:
    """Return an array's bits in C order, one value a line.

    >>> write_words(np.array([1, -2], np.int8)).split()
    ['01', 'fe']
    """
    return "".join(f"{word:0{2 * array.itemsize}x}\n" for word in bits_of(array).ravel().tolist())


def read_words(text: str, dtype: DType, count: int) -> tuple[Array, dict[int, str]]:
    """Return `count` values, and by position the words with an x or z digit, which read as 0.

    >>> read_words("// y\\n@1 FE 1x\\n@0 7", np.dtype("int8"), 3)
    (array([ 7, -2,  0], dtype=int8), {2: '1x'})

    Raises:
        ValueError: The text is short, long or garbled. The message starts with the line.
    """
    words = _by_address(text, count)
    *others, (line, last) = words
    widths = {len(word) for _, word in others}
    if widths == {2 * dtype.itemsize} and len(last) < min(widths) and text.lower().endswith(last):
        raise ValueError(f"line {line}: it ends in the middle of a word")
    # Among bare 16-bit words, 0x1f is one with an unknown digit.
    has_prefixes = all(PREFIXED.fullmatch(word) for _, word in words)
    values, unknown = [], {}
    for address, (line, word) in enumerate(words):
        is_bare = word == "0x" or (len(word) == 2 * dtype.itemsize and not has_prefixes)
        digits = word if is_bare else word.removeprefix("0x")
        if "x" in digits or "z" in digits:
            unknown[address], digits = word, "0"
        value = _without_sign_extension(digits, dtype)
        if value >> 8 * dtype.itemsize:
            raise ValueError(f"line {line}: {word[:SHOWN_CHARACTERS]} is too wide for {dtype.name}")
        values.append(value)
    return np.array(values, f"u{dtype.itemsize}").view(dtype), unknown


def _by_address(text: str, count: int) -> list[tuple[int, str]]:
    """Return the line and the word for each address."""
    words, address, line = {}, 0, 1
    for line, token in _tokens(text):
        word = token.lower().replace("_", "")
        if ADDRESS.fullmatch(word):
            address = int(word[1:], 16)
        elif "\0" in word:
            raise ValueError(f"line {line}: it is UTF-16 or binary; save it as UTF-8")
        elif not WORD.fullmatch(word):
            raise ValueError(f"line {line}: {token[:SHOWN_CHARACTERS]!r} is not a hexadecimal word")
        elif address >= count:
            raise ValueError(f"line {line}: word {address + 1} is past the {count} of the result")
        else:
            words[address] = line, word
            address += 1
    if len(words) < count:
        absent = next(each for each in range(count) if each not in words)
        raise ValueError(
            f"line {line}: it ends with {len(words)} of {count} words, and none for @{absent:x}"
        )
    return [words[address] for address in range(count)]


def _tokens(text: str) -> Iterator[tuple[int, str]]:
    bare = COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), text)
    for number, line in enumerate(bare.split("\n"), 1):
        yield from ((number, token) for token in line.split())


def _without_sign_extension(digits: str, dtype: DType) -> int:
    """Return a word's bits. C widens an int8 of -2 before it prints it, as fffffffe."""
    value, bits = int(digits, 16), 8 * dtype.itemsize
    negative = value - 16 ** len(digits)
    is_extended = dtype.kind == "i" and len(digits) in (4, 8, 16) and negative >= -(1 << bits - 1)
    return int(negative % (1 << bits)) if is_extended else value
