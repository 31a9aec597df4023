"""Names the known mistake that gives the same results on the stored inputs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...dtypes import Array
from ...quantized import requantize
from ..adapters.adapter import CallFailed
from ..adapters.functions import FunctionAdapter
from ..cases.quantization import SCALES
from ..diagnosis.naming import LARGEST_CASE, WRONG_MATCHES
from ..expectations.elementwise import activate
from ..mistakes import MISTAKES, Mistake
from ..running.outcome import guarded, quietly
from ..settings import Settings
from .vector import Vector, is_exact


def name_mistake(
    seen: Mapping[Vector, Sequence[Array]], wrong: Collection[Vector], rounding: str | None
) -> Mistake | None:
    """Return the one mistake that has the results seen, where they are wrong and where not."""
    usable = [v for v in seen if v.case.work <= LARGEST_CASE and all(map(is_exact, v.results))]

    def matches(mistake: Mistake) -> bool:
        wrong_matches = 0
        for vector in usable:
            try:
                with quietly():
                    theirs = guarded(_results)(mistake, vector, rounding)
            except (NotImplementedError, CallFailed):
                if vector in wrong:
                    return False
                continue
            if not all(map(np.array_equal, theirs, seen[vector])):
                return False
            wrong_matches += vector in wrong
        return wrong_matches >= WRONG_MATCHES

    named = [each for each in MISTAKES.values() if each.nameable and matches(each)]
    return named[0] if len(named) == 1 else None


def _results(mistake: Mistake, vector: Vector, rounding: str | None) -> list[Array]:
    """Call a mistake channels first, as the gallery takes it, and finish the vector's operation."""
    x_order, w_order = vector.case.orders
    orders = {"x": x_order, "dy": x_order, "y": x_order, "dx": x_order, "w": w_order, "dw": w_order}
    arrays = [orders[name].to_kernel(a) for name, a in vector.inputs.items() if name != "bias"]
    case = replace(vector.case, layout=None, kernel_layout=None)
    keywords = case.options | vector.parameters
    keywords |= {"bias": vector.inputs["bias"]} if case.bias else {}

    function = mistake.function
    if mistake.op == "convolve_quantized":
        function = partial(function, rounding=rounding)
    suspect = FunctionAdapter(function, Settings(gradient=mistake.gradient, op=mistake.op))
    if rounding and mistake.op == "convolve_integer":
        by_channel = (-1, *[1] * len(case.size))
        bias, y_zero = np.reshape(keywords.pop("bias", 0), by_channel), keywords.pop("y_zero")
        x_scale, w_scale, y_scale = (np.reshape(keywords.pop(name), by_channel) for name in SCALES)
        sums = suspect.invoke(replace(case, operation=mistake.op, bias=False), arrays, keywords)
        result = requantize(sums + bias, x_scale, w_scale, y_scale, y_zero, case.dtype, rounding)
    elif case.operation in suspect.keywords and suspect.can_take(case):
        result = suspect.invoke(case, arrays, keywords)
    else:
        raise NotImplementedError
    if case.activation:
        result = activate(case.activation, result)
    named = dict(zip(("dx", "dw", "db"), result)) if case.gradients else {"y": result}
    wanted = case.gradients or ["y"]
    return [orders[n].to_caller(named[n]) if n in orders else named[n] for n in wanted]
