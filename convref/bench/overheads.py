"""What a backend costs beside its arithmetic: a tiny call, start-up, and growth with size."""

import os
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from tempfile import TemporaryDirectory

from ..backend import Backend
from ..compare.measuring import time_once, trial_of
from ..testing import expect_convolution
from .contenders import TUNED_BACKEND, BackendContender, Contender, backend_among
from .layers import Layer
from .measure import NAIVE_BUDGET, draw_operands, measure
from .results import OVERHEAD, Record
from .timing import interleave

TINY = Layer("tiny", (1, 1, 8, 8), (1, 1, 3, 3))
SMALL = Layer("small", (4, 32, 40, 40), (32, 32, 3, 3), padding=1)
TEN_TIMES_THE_BATCH = Layer("ten times the batch", (40, 32, 40, 40), (32, 32, 3, 3), padding=1)
TEN_TIMES_THE_IMAGE = Layer("ten times the image", (4, 32, 100, 160), (32, 32, 3, 3), padding=1)

FIRST_RESULT = """
import convref, numpy
x, w = numpy.ones((1, 8, 8, 8), "float32"), numpy.ones((8, 8, 3, 3), "float32")
assert (convref.get_backend({name!r}).convolve(x, w) == 72).all()
"""
FIRST_LARGE_FILTER = """
import convref, numpy
x, w = numpy.ones((512, 512), "float32"), numpy.tri(63, dtype="float32")
assert (convref.apply_filter(x, w, backend={name!r}) == 2016).all()
"""


def _measure_calls(backend: Backend, rounds: int) -> list[Record]:
    """Time a tiny layer, and a small one beside two that are ten times its size."""
    contender = BackendContender(backend)
    trials = {}
    for layer in (TINY, SMALL, TEN_TIMES_THE_BATCH, TEN_TIMES_THE_IMAGE):
        operands = draw_operands(layer)
        x, w, bias, _ = operands
        expectation = expect_convolution(x, w, bias, budget=NAIVE_BUDGET, **layer.options)
        calls = contender.layer_calls(layer, operands)
        tasks = ["forward", "prepared"] if layer is TINY else ["forward"]
        for task in tasks:
            record = Record(f"{layer.name}, {task}", OVERHEAD, contender.name)
            trials[record] = trial_of(calls[task], expectation)
    return measure(trials, rounds)


def _python(cache: str, code: str) -> None:
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    subprocess.run([sys.executable, "-P", "-c", code], env=environment, check=True)


def _measure_first_filter(backend: Backend, rounds: int) -> list[Record]:
    """Time a new process that filters by FFT: with an empty cache of machine code, and again."""
    records = []
    with TemporaryDirectory() as cache:
        for state in ("cold", "cached"):
            _, seconds = time_once(
                partial(_python, cache, FIRST_LARGE_FILTER.format(name=backend.name))
            )
            records.append(Record(f"first large filter, {state}", OVERHEAD, backend.name, seconds))
    return records


def _measure_start_up(backend: Backend, rounds: int) -> list[Record]:
    """Time whole new processes. The first finds an empty cache of machine code, and fills it."""
    with TemporaryDirectory() as cache:
        python = partial(_python, cache)
        first_result = partial(python, FIRST_RESULT.format(name=backend.name))
        _, cold_seconds = time_once(first_result)
        records = [Record("first result, cold", OVERHEAD, backend.name, cold_seconds)]
        calls = {
            "first result, cached": first_result,
            "import numpy": partial(python, "import numpy"),
            "import convref": partial(python, "import convref"),
        }
        for subject, timing in interleave(calls, rounds).items():
            records.append(Record(subject, OVERHEAD, backend.name, timing.seconds, timing.spread))
    return records


OVERHEADS = {
    "overheads of a call": _measure_calls,
    "start-up times": _measure_start_up,
    "the first large filter": _measure_first_filter,
}


def measure_overhead(name: str, contenders: Sequence[Contender], rounds: int) -> list[Record]:
    """Time one of `OVERHEADS` on the default backend."""
    backend = backend_among(contenders, TUNED_BACKEND)
    return [] if backend is None else OVERHEADS[name](backend, rounds)
