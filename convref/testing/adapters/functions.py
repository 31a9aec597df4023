"""Calls anyone's function as one operation, with only the keywords that its signature names."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any

import numpy as np

from ...dtypes import Array, DType
from ..cases.case import CONVOLUTION_GRADIENTS, CONVOLUTIONS, OPERATIONS, TRANSPOSES, Case
from ..expectations.elementwise import operand_names
from ..settings import Settings
from .adapter import RARE_KEYWORDS, Adapter, operation_keywords
from .frameworks import converter_for
from .snippets import Snippet, function_name, source_of


class FunctionAdapter(Adapter):
    """A function, and perhaps its gradient."""

    def __init__(self, function: Callable[..., Any], settings: Settings) -> None:
        op = settings.op or "convolve"
        self._functions = {op: function}
        if settings.gradient is not None:
            if f"{op}_gradient" not in OPERATIONS:
                raise ValueError(f"op={op!r} has no gradient to check")
            self._functions[f"{op}_gradient"] = settings.gradient
        self._converted = converter_for(settings.arrays, settings.device)
        self._signatures = {name: _Signature(each, name) for name, each in self._functions.items()}
        self.name, self.arrays = function_name(function), settings.arrays
        self.keywords = {name: each.keywords for name, each in self._signatures.items()}
        first, *others = sources = [source_of(each, name) for name, each in self._functions.items()]
        arguments = [first.expression, *[f"gradient={each.expression}" for each in others]]
        setup = dict.fromkeys(line for source in sources for line in source.setup)
        self.snippet = Snippet(", ".join(arguments + settings.as_source()), tuple(setup))

    def invoke(self, case: Case, arrays: list[Array], keywords: dict[str, Any]) -> Any:
        arguments = self._signatures[case.operation].bind(arrays, keywords)
        result = self._converted(self._functions[case.operation], *arguments)
        dtype = np.dtype(case.dtype)
        if case.operation not in CONVOLUTION_GRADIENTS:
            return None if result is None and case.gradients else _as_array(result, dtype)
        result = (None,) * 3 if result is None else result
        if not isinstance(result, (tuple, list)) or len(result) != 3:
            raise TypeError(
                f"the gradient returned {_describe(result)}, not (dx, dw, db); "
                "put None for any that it does not compute"
            )
        return [
            _as_array(each, dtype) if each is not None and name in case.wrt else None
            for name, each in zip(Case.wrt, result)
        ]


class _Signature:
    """How to call a function as the `Backend` method named `operation`.

    Attributes:
        keywords: Those of the operation's keywords that the function takes.
    """

    def __init__(self, function: Callable[..., Any], operation: str) -> None:
        if not callable(function):
            raise TypeError(f"cannot check {function!r}: it is not a function")
        self._function, self._operation = function, operation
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

    def bind(self, arrays: list[Array], given: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Return the arguments by position, and those by keyword."""
        # Defaults are spelled out, since the function's own may differ.
        common = [name for name in self.keywords if name not in RARE_KEYWORDS]
        keywords = {name: getattr(Case, name) for name in (*common, *sorted(self._required))}
        if "bias" in keywords and "bias" not in given:
            required = "bias" in self._required  # then it may not expect None
            keywords["bias"] = self._zero_bias(arrays[1], given) if required else None
        keywords |= given
        extra = [keywords.pop(each.name, each.default) for each in self._by_position]
        return [*arrays, *extra], keywords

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
