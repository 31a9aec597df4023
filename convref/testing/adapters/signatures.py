"""Reads a function's signature, so that it gets only the keywords that it names."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any

from ..cases.case import ALL_CONVOLUTIONS, CONVOLUTION_GRADIENTS, CONVOLUTIONS, Case
from ..cases.quantization import SCALES
from ..expectations.elementwise import operand_names
from .adapter import RARE_KEYWORDS, operation_keywords
from .snippets import function_name

BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


class Signature:
    """How to call a function as the `Backend` method named `operation`.

    Attributes:
        function: The function.
        keywords: Those of the operation's keywords that it takes.
        required: Its parameters that have no default, beside the arrays.
        has_out: Whether it has a parameter named `out`.
    """

    def __init__(self, function: Callable[..., Any], operation: str) -> None:
        if not callable(function):
            raise TypeError(f"cannot check {function!r}: it is not a function")
        self.function, self._operation = function, operation
        self._out_index: int | None = None  # if `out` stands among the arrays
        parameters = self._parameters_after_arrays()
        names = {parameter.name for parameter in parameters}
        takes_all = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters)
        known = operation_keywords(operation)
        self.keywords = tuple(name for name in known if takes_all or name in names)
        self.has_out = "out" in names or self._out_index is not None
        self.required = {each.name for each in parameters if _is_required(each)} - {"out"}
        self._by_position = [each for each in parameters if each.kind is Parameter.POSITIONAL_ONLY]

        if operation == "convolve_quantized" and not {*SCALES} <= {*self.keywords}:
            raise TypeError(f"{function_name(function)} needs the keywords {', '.join(SCALES)}")
        has_bias = ("bias",) if operation in CONVOLUTIONS else ()
        if unknown := sorted(self.required.difference(known, has_bias)):
            offered = ", ".join(name for name in known if name not in RARE_KEYWORDS) or "none"
            advice = "rename it, give it a default, or wrap the function"
            if has_bias and unknown[0] in ("dy", "dout", "grad", "grad_output"):
                advice = f"for a gradient, pass op='{operation}_gradient' (--op)"
            elif unknown[0] in ("y", "output", "result"):
                advice = "name a buffer for the result `out`"
            raise TypeError(
                f"{function_name(function)} requires {', '.join(unknown)}, which a call of "
                f"{operation} does not have (its keywords are: {offered}); {advice}"
            )

    def bind(self, arrays: list[Any], given: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Return the arguments by position, and those by keyword."""
        # Defaults are spelled out, since the function's own may differ.
        common = [name for name in self.keywords if name not in RARE_KEYWORDS]
        keywords = {name: getattr(Case, name, None) for name in (*common, *sorted(self.required))}
        if "bias" in keywords:
            keywords["bias"] = None
        wanted = {*self.keywords, *self.required, "out"}
        keywords |= {name: value for name, value in given.items() if name in wanted}
        arguments = list(arrays)
        if self._out_index is not None:
            arguments.insert(self._out_index, keywords.pop("out", None))
        arguments += [keywords.pop(each.name, each.default) for each in self._by_position]
        return arguments, keywords

    def _parameters_after_arrays(self) -> list[Parameter]:
        try:
            signature = inspect.signature(self.function)
        except (TypeError, ValueError):
            return [Parameter("keywords", Parameter.VAR_KEYWORD)]
        arrays = _array_names(self._operation)
        leading = [name for name, each in signature.parameters.items() if each.kind in BY_POSITION]
        # In a gradient, `out` may name the forward output or its gradient.
        if "out" in leading[: len(arrays)] and not self._operation.endswith("_gradient"):
            self._out_index = leading.index("out")
        try:
            bound = signature.bind_partial(*arrays, *["out"] * (self._out_index is not None))
        except TypeError:
            raise TypeError(
                f"{function_name(self.function)}{signature} cannot take {', '.join(arrays)} by "
                f"position, as {self._operation} needs; op= chooses another operation"
            ) from None
        return [each for name, each in signature.parameters.items() if name not in bound.arguments]


def _array_names(operation: str) -> tuple[str, ...]:
    if operation not in ALL_CONVOLUTIONS:
        return operand_names(operation)
    return ("x", "w", "dy") if operation in CONVOLUTION_GRADIENTS else ("x", "w")


def _is_required(parameter: Parameter) -> bool:
    is_named = parameter.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    return is_named and parameter.default is Parameter.empty
