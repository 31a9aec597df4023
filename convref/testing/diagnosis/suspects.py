"""What a known mistake would give for a call, in any layout and with any last step."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from ...dtypes import Array
from ...quantized import requantize
from ..adapters.functions import FunctionAdapter
from ..cases.case import QUANTIZED, Case
from ..cases.quantization import SCALES
from ..expectations.elementwise import activate
from ..mistakes import MISTAKES, Mistake
from ..running.outcome import guarded, quietly
from ..settings import Settings


def suspects_for(case: Case) -> list[Mistake]:
    """Return the nameable mistakes of a case's operation, and of the sums within it."""
    operations = QUANTIZED if case.operation == "convolve_quantized" else (case.operation,)
    nameable = (each for each in MISTAKES.values() if each.nameable)
    return [each for each in nameable if _adapted(each, case.rounding).keywords.keys() & operations]


@quietly()
@guarded
def results_of(
    mistake: Mistake, case: Case, inputs: dict[str, Array], given: dict[str, Any]
) -> tuple[Array, ...]:
    """Call a mistake channels first, as the gallery takes it, and finish the case's operation.

    Raises:
        NotImplementedError: It lacks one of the case's keywords.
        CallFailed: It raised.
    """
    suspect, plain = (
        _adapted(mistake, case.rounding),
        replace(case, layout=None, kernel_layout=None),
    )
    gives_sums = case.operation not in suspect.keywords
    if gives_sums:
        plain = replace(plain, operation=mistake.op, bias=False, zeros=())
    if not suspect.can_take(plain):
        raise NotImplementedError
    if not case.is_convolution:
        return suspect.call(plain, inputs)

    x_order, w_order = case.orders
    orders = {"x": x_order, "dy": x_order, "y": x_order, "dx": x_order, "w": w_order, "dw": w_order}
    arrays = [orders[name].to_kernel(each) for name, each in inputs.items() if name != "bias"]
    bias = {"bias": inputs["bias"]} if case.bias else {}
    result = suspect.invoke(plain, arrays, plain.options | given | bias)
    if gives_sums:
        by_channel = (-1, *[1] * len(case.size))
        x_scale, w_scale, y_scale = (np.reshape(given[name], by_channel) for name in SCALES)
        sums = result + np.reshape(bias.get("bias", 0), by_channel)
        result = requantize(
            sums, x_scale, w_scale, y_scale, given["y_zero"], case.dtype, case.rounding
        )
    if case.activation:
        result = activate(case.activation, result)
    named = dict(zip(("dx", "dw", "db"), result)) if case.gradients else {"y": result}
    return tuple(
        orders[name].to_caller(named[name]) if name in orders else named[name]
        for name in case.gradients or ["y"]
    )


@cache
def _adapted(mistake: Mistake, rounding: str) -> FunctionAdapter:
    function = mistake.function
    if mistake.op == "convolve_quantized":
        function = partial(function, rounding=rounding)
    return FunctionAdapter(function, Settings(gradient=mistake.gradient, op=mistake.op))
