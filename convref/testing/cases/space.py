"""Space: the cases that some code supports, which `only=`, `layout=` and `activation=` declare."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...front.options import PADDING_MODES, PADDING_NAMES, parse_padding, per_axis
from ...geometry import window_size
from .case import Case, collapse

COUNTS = ("batch", "groups", "channels", "filters")
PER_AXIS = ("size", "kernel", "stride", "dilation", "padding", "output_padding")
NAMED_VALUES = {"bias": (False, True), "padding": PADDING_NAMES, "padding_mode": PADDING_MODES}
FIELDS = (*COUNTS, *PER_AXIS, "bias", "padding_mode")

Change = dict[str, Any]  # new values for some fields of a case


class OutsideSpaceError(NotImplementedError):
    """A case is not one that the code says it supports."""


@dataclass(frozen=True)
class Space:
    """The values that a case's fields may have. Any value is allowed by default.

    >>> space = Space.parse({"kernel": 3, "channels": range(8, 129, 8)}, ndim=2)
    >>> space.fit(Case(channels=2, size=(5, 1), kernel=(1, 1)))
    Case(channels=16, size=(7, 3), kernel=(3, 3))

    Attributes:
        choices: The values of each restricted field, smallest first. A number stands for all the
            axes, and a tuple holds the choices of each axis.
        fixed: What every convolution has, such as its layouts.
    """

    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    fixed: Change = field(default_factory=dict)

    @classmethod
    def parse(cls, only: Mapping[str, Any], ndim: int | None, **fixed: Any) -> "Space":
        """Read `only=`, for `ndim` axes or for any number, or raise an error that names a field."""
        choices = {}
        for name, given in only.items():
            if name not in FIELDS:
                raise ValueError(f"only= names {name!r}, which is not one of {', '.join(FIELDS)}")
            try:
                choices[name] = _choices(name, given, ndim)
            except (TypeError, ValueError) as error:
                raise ValueError(f"only= has {name}={given!r}, but {error}") from None
        return cls(choices, fixed)

    def has_one(self, name: str) -> bool:
        """Whether a field has just one value, so that the code need not be told it."""
        first, *others = self.choices.get(name, (None, None))[:2]
        return not others and (not isinstance(first, tuple) or max(map(len, first)) == 1)

    def snap(self, name: str, value: Any, ndim: int) -> Any:
        """Return a field's value if it is allowed, or else one that is. Small values stay small."""
        choices = self.choices.get(name)
        if choices is None:
            return value
        if name not in PER_AXIS:
            return _pick(choices, value)
        if isinstance(value, str):
            return value if value in choices else self.snap(name, len(value), ndim)
        axes = tuple(map(collapse, value)) if isinstance(value, tuple) else (value,) * ndim
        if name == "size" and isinstance(choices[0], int):  # each side chooses by itself
            return tuple(_pick(choices, length) for length in axes)
        tuples = [] if isinstance(choices, range) else [c for c in choices if isinstance(c, tuple)]
        is_shared = len(set(axes)) == 1 and isinstance(axes[0], int) and axes[0] in choices
        if is_shared or any(tuple(map(_pick, c, axes)) == axes and len(c) == ndim for c in tuples):
            return value
        chosen = _by_rank(choices, max(map(_rank, axes)) + ("padding" in name))
        if isinstance(chosen, tuple):
            chosen = tuple(map(_pick, chosen, axes + (1,) * len(chosen)))
            return parse_padding(chosen, ndim) if name == "padding" else chosen
        return (chosen,) * ndim if name in ("size", "kernel") else chosen

    def admits(self, case: Case) -> bool:
        """Whether each of a case's fields is among its choices."""
        return not self.choices or self._changes(case).keys() <= self.fixed.keys()

    def fit(self, case: Case) -> Case | None:
        """Return a case in the space that is like this one, if one can be had."""
        change = self._changes(case)
        if not change:
            return case
        resized = keeping_the_output(case, change) if case.is_convolution else change
        if "size" in resized:
            resized["size"] = self.snap("size", resized["size"], len(case.size))
        return changed(case, change) or changed(case, resized)

    def _changes(self, case: Case) -> Change:
        wanted = dict(self.fixed) if case.is_convolution else {}
        for name in self.choices:
            applies = {"bias": case.takes_bias, "output_padding": case.is_transposed}
            if applies.get(name, case.is_convolution or name == "size"):
                wanted[name] = self.snap(name, getattr(case, name), len(case.size))
        return {name: value for name, value in wanted.items() if value != getattr(case, name)}


def changed(case: Case, change: Change) -> Case | None:
    """Return a case with some new fields, or None if they do not fit together."""
    try:
        return replace(case, **change)
    except ValueError:
        return None


def keeping_the_output(case: Case, change: Change) -> Change:
    """Add to a change the input's size that leaves the output's as it is."""
    fields, ndim = case.fields | change, len(case.size)
    if case.is_transposed or isinstance(fields["padding"], str):
        return dict(change)
    padded = map(sum, parse_padding(fields["padding"], ndim))  # type: ignore[arg-type]
    window = window_size(fields["kernel"], per_axis("dilation", fields["dilation"], ndim))
    axes = zip(case.y_shape[2:], per_axis("stride", fields["stride"], ndim), window, padded)
    size = tuple(max((n - 1) * step + span - cells, 1) for n, step, span, cells in axes)
    return change | {"size": size}


def _pick(choices: Sequence[Any], value: Any) -> Any:
    """Return the value if it is among the choices; else the first for 1, the second for 2..."""
    # A range would compare a tuple with each of its entries.
    is_comparable = not (isinstance(choices, range) and isinstance(value, tuple))
    return value if is_comparable and value in choices else _by_rank(choices, value)


def _by_rank(choices: Sequence[Any], value: Any) -> Any:
    return choices[max(_rank(value) - 1, 0) % len(choices)]


def _rank(value: Any) -> int:
    return sum(value) if isinstance(value, tuple) else value if isinstance(value, int) else 1


def _choices(name: str, given: Any, ndim: int | None, on_axis: bool = False) -> Sequence[Any]:
    if isinstance(given, range) and given:
        rising: range = given if given.step > 0 else given[::-1]
        _value(name, rising[0], ndim, on_axis)
        return rising
    entries = given if isinstance(given, (list, range)) else [given]
    if not entries:
        raise ValueError("that leaves no choice")
    values = [_value(name, each, ndim, on_axis) for each in entries]
    if name == "size" and len({type(each) for each in values}) > 1:
        raise ValueError("its choices must be all numbers or all tuples")
    return sorted(values) if all(isinstance(each, int) for each in values) else values


def _value(name: str, value: Any, ndim: int | None, on_axis: bool) -> Any:
    if isinstance(value, tuple) and name in PER_AXIS and not on_axis:
        if len(value) != (ndim or len(value) or 1):
            raise ValueError(
                f"a tuple needs an entry for each of ndim={ndim} axes; a list gives choices"
            )
        return tuple(_choices(name, each, ndim, on_axis=True) for each in value)
    if isinstance(value, tuple) and name == "padding":
        return collapse(per_axis(name, value, 2, minimum=0))
    if isinstance(value, tuple):
        raise ValueError("it takes a number; a list gives choices")
    if name in ("bias", "padding_mode") or (name == "padding" and isinstance(value, str)):
        if on_axis or value not in NAMED_VALUES[name]:
            raise ValueError(f"{value!r} is not one of {', '.join(map(repr, NAMED_VALUES[name]))}")
        return value
    return per_axis(name, value, 1, minimum=0 if "padding" in name else 1)[0]
