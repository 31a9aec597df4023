"""What a backend costs beside its arithmetic: a tiny call, start-up, and growth with size."""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory

from ..compare.measuring import time_once, trial_of
from ..testing import expect_convolution
from .contenders import BackendContender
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


def measure_calls(contender: BackendContender, rounds: int) -> list[Record]:
    """Time a tiny layer, and a small one beside two that are ten times its size."""
    trials = {}
    for layer in (TINY, SMALL, TEN_TIMES_THE_BATCH, TEN_TIMES_THE_IMAGE):
        operands = draw_operands(layer)
        expectation = expect_convolution(*operands[:3], budget=NAIVE_BUDGET, **layer.options)
        calls = contender.layer_calls(layer, operands)
        for task in ("forward", "prepared") if layer is TINY else ("forward",):
            record = Record(f"{layer.name}, {task}", OVERHEAD, contender.name)
            trials[record] = trial_of(calls[task], expectation)
    return measure(trials, rounds)


def measure_start_up(name: str, rounds: int) -> Iterator[Record]:
    """Time whole new processes. The first finds an empty cache of machine code, and fills it."""
    with TemporaryDirectory() as cache:

        def python(code: str) -> None:
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-P", "-c", code], env=environment, check=True)

        first_result = partial(python, FIRST_RESULT.format(name=name))
        yield Record("first result, cold", OVERHEAD, name, time_once(first_result)[1])
        calls = {
            "first result, cached": first_result,
            "import numpy": partial(python, "import numpy"),
            "import convref": partial(python, "import convref"),
        }
        for subject, timing in interleave(calls, rounds).items():
            yield Record(subject, OVERHEAD, name, *timing)
