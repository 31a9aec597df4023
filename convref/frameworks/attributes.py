"""Attribute values as graph files hold them: bytes for text, and list types of their own."""

from collections.abc import Collection, Iterable
from typing import Any

from ..front.options import freeze
from ..geometry import Shape


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return which of the upper-case choices a str or bytes value spells."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    if not isinstance(text, str) or text.upper() not in choices:
        raise ValueError(f"{name}={value!r} is not one of {', '.join(choices)}")
    return text.upper()


def integers(name: str, values: Any, minimum: int) -> Shape:
    """Return any list of integers as a tuple."""
    is_list = isinstance(values, Iterable) and not isinstance(values, (str, bytes))
    entries: Shape = freeze(name, list(values)) if is_list else ()
    if not is_list or not all(isinstance(entry, int) for entry in entries):
        raise TypeError(f"{name}={values!r} must be a list of integers")
    if any(entry < minimum for entry in entries):
        raise ValueError(f"{name}={list(entries)} must hold nothing below {minimum}")
    return entries


def group_count(name: str, value: Any) -> int:
    """Return a number of groups."""
    count = freeze(name, value)
    if not isinstance(count, int) or count < 1:
        raise ValueError(f"{name}={value!r} must be a positive integer")
    return count
