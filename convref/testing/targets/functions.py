"""Calls anyone's function as one operation, with only the keywords that its signature names."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any

import numpy as np

from ...convolution import GRADIENT_NAMES
from ...dtypes import Array, DType
from ..cases.case import CONVOLUTION_GRADIENTS, CONVOLUTIONS, TRANSPOSES, Case
from ..expectations.elementwise import ROW_OPERATIONS, operand_names
from .frameworks import Caller

# These go only to a case that uses them, or to a parameter with no default.
RARE_KEYWORDS = ("padding_mode", "layout", "kernel_layout")


def operation_keywords(operation: str) -> tuple[str, ...]:
    """Return every keyword that a call of this operation can have."""
    if operation not in CONVOLUTIONS:
        return ("axis",) if operation in ROW_OPERATIONS else ()
    bias = () if operation in CONVOLUTION_GRADIENTS else ("bias",)
    extra = ("output_padding",) if operation in TRANSPOSES else ()
    return (*bias, "stride", "padding", "dilation", "groups", *extra, *RARE_KEYWORDS)


def function_name(function: Any) -> str:
    """Return a name for messages, for a `partial` or a callable object too."""
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__))


class Adapter:
    """A function, called as the `Backend` method named `operation` would be.

    Attributes:
        keywords: Those of the operation's keywords that the function takes.
    """

    def __init__(self, function: Callable[..., Any], operation: str, caller: Caller) -> None:
        if not callable(function):
            raise TypeError(f"cannot check {function!r}: it is not a function")
        self._function, self._operation, self._caller = function, operation, caller
        parameters = self._parameters_after_arrays()
        names = {parameter.name for parameter in parameters}
        takes_all = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters)
        known = operation_keywords(operation)
        self.keywords = tuple(name for name in known if takes_all or name in names)
        self._by_position = [each for each in parameters if each.kind is Parameter.POSITIONAL_ONLY]
        self._required = {each.name for each in parameters if _is_required(each)}

        has_bias = ("bias",) if operation in CONVOLUTIONS else ()
        if unknown := sorted(self._required.difference(known, has_bias)):
            offered = ", ".join(name for name in known if name not in RARE_KEYWORDS) or "none"
            raise TypeError(
                f"{function_name(function)} requires {', '.join(unknown)}, which a call of "
                f"{operation} does not have (its keywords are: {offered}); rename it, give it a "
                "default, or wrap the function"
            )

    def __call__(self, *arrays: Array, wrt: Any = None, **given: Any) -> Any:
        # Defaults are spelled out, since the function's own may differ.
        common = [name for name in self.keywords if name not in RARE_KEYWORDS]
        keywords = {name: getattr(Case, name) for name in (*common, *sorted(self._required))}
        if "bias" in keywords and "bias" not in given:
            required = "bias" in self._required  # then it may not expect None
            keywords["bias"] = self._zero_bias(arrays[1], given) if required else None
        keywords |= given
        extra = [keywords.pop(each.name, each.default) for each in self._by_position]
        result = self._caller(self._function, [*arrays, *extra], keywords)

        dtype = np.dtype(arrays[0].dtype.name)
        if result is None and self._operation.endswith("_gradient"):
            return (None,) * 3 if self._operation in CONVOLUTION_GRADIENTS else None
        if self._operation not in CONVOLUTION_GRADIENTS:
            return _as_array(result, dtype)
        if not isinstance(result, (tuple, list)) or len(result) != 3:
            raise TypeError(
                f"the gradient returned {_describe(result)}, not (dx, dw, db); "
                "put None for any that it does not compute"
            )
        wanted = [
            each if name in (wrt or GRADIENT_NAMES) else None
            for name, each in zip(GRADIENT_NAMES, result)
        ]
        return tuple(None if each is None else _as_array(each, dtype) for each in wanted)

    def _parameters_after_arrays(self) -> list[Parameter]:
        try:
            signature = inspect.signature(self._function)
        except (TypeError, ValueError):
            return [Parameter("keywords", Parameter.VAR_KEYWORD)]
        arrays = _array_names(self._operation)
        try:
            bound = signature.bind_partial(*arrays).arguments
        except TypeError:
            raise TypeError(
                f"{function_name(self._function)}{signature} cannot take {', '.join(arrays)} by "
                f"position, as {self._operation} needs; op= chooses another operation"
            ) from None
        return [each for name, each in signature.parameters.items() if name not in bound]

    def _zero_bias(self, w: Array, given: dict[str, Any]) -> Array:
        letters = given.get("kernel_layout") or "OI"
        if self._operation in TRANSPOSES:
            return np.zeros(w.shape[letters.index("I")] * given.get("groups", 1), w.dtype)
        return np.zeros(w.shape[letters.index("O")], w.dtype)


def _array_names(operation: str) -> tuple[str, ...]:
    if operation not in CONVOLUTIONS:
        return operand_names(operation)
    return ("x", "w", "dy") if operation in CONVOLUTION_GRADIENTS else ("x", "w")


def _is_required(parameter: Parameter) -> bool:
    is_named = parameter.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    return is_named and parameter.default is Parameter.empty


def _as_array(result: Any, dtype: DType) -> Array:
    if result is None or isinstance(result, (tuple, dict, str)):
        raise TypeError(f"the function returned {_describe(result)}, not an array")
    return np.asarray(result, dtype if isinstance(result, list) else None)  # a list has no dtype


def _describe(result: Any) -> str:
    kind = type(result).__name__
    if isinstance(result, (tuple, list)):
        return f"a {kind} of {len(result)}"
    return "None" if result is None else f"one {kind}"
