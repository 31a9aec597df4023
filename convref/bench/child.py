"""The benchmark's own process. It takes a request as JSON, and reports in lines of JSON."""

import json
import os
import signal
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from typing import Any

from ..registry import backend_names, get_backend
from ..testing.expectations.bounds import ELEMENTWISE_BOUNDS
from ..testing.expectations.oracle import ORACLE
from .contenders import TUNED_BACKEND, BackendContender, Contender
from .everyday import EVERYDAY_CALLS, measure_everyday
from .filters import measure_filters
from .launch import Request
from .layers import EXTRA_LAYERS, Layer
from .machine import describe_machine, measure_peaks
from .measure import measure_extra_layer, measure_layer, measure_operation
from .networks import NETWORKS, measure_network
from .opencv import FILTERS, measure_filter
from .overheads import measure_calls, measure_start_up
from .peers import PEERS
from .results import Record, Results
from .small_operations import OPERATIONS, measure_small_operation

SUITES: dict[str, tuple[Iterable[str], Callable[..., list[Record]]]] = {
    "networks": (NETWORKS, measure_network),
    "everyday": (EVERYDAY_CALLS, measure_everyday),
    "small-operations": (OPERATIONS, measure_small_operation),
    "winograd-layers": (EXTRA_LAYERS, measure_extra_layer),
    "opencv": (FILTERS, measure_filter),
}


def serve(request: Request, report: Callable[[str, Any], None]) -> None:
    """Run the steps of a request, and report progress and then the results."""
    contenders, left_out = _load(request)
    if request.contenders and left_out:
        report("refusal", "; ".join(left_out.values()))
        return

    rounds = request.rounds
    steps: dict[str, Callable[[], Iterable[Record]]] = {
        layer.name: partial(measure_layer, layer, contenders, rounds) for layer in request.layers
    }
    if "elementwise" in request.parts:
        steps |= {n: partial(measure_operation, n, contenders, rounds) for n in ELEMENTWISE_BOUNDS}
    for each in contenders if "overheads" in request.parts else ():
        if isinstance(each, BackendContender) and each.name == TUNED_BACKEND:
            steps["overheads of a call"] = partial(measure_calls, each, rounds)
            steps["start-up times"] = partial(measure_start_up, each.name, rounds)

    if "filters" in request.parts and find_spec("scipy"):
        names = [each.name for each in contenders]
        steps["filters"] = partial(measure_filters, names, request.threads, rounds)
    elif "filters" in request.parts:
        left_out["filters"] = "the filters are left out: they need SciPy"

    if "opencv" in request.parts and not (find_spec("cv2") and find_spec("scipy")):
        left_out["opencv"] = 'the opencv suite is left out: it needs pip install ".[peers]"'
    for suite, (subjects, measure) in SUITES.items():
        if suite in request.parts and suite not in left_out:
            steps |= {name: partial(measure, name, contenders, rounds) for name in subjects}

    machine = describe_machine(request.threads)
    records: list[Record] = []
    for done, (name, step) in enumerate(steps.items()):
        report("progress", (name, done, len(steps)))
        machine = measure_peaks(machine)
        records += step()
    if not records:
        nobody = "none of these contenders takes part in what was chosen"
        report("refusal", left_out.get("opencv", nobody))
        return
    report("results", asdict(Results(machine, list(request.layers), records, left_out)))


def _load(request: Request) -> tuple[list[Contender], dict[str, str]]:
    contenders: list[Contender] = []
    left_out = {}
    for name in request.contenders or [*backend_names(), *PEERS]:
        try:
            if name in PEERS:
                contenders.append(PEERS[name](request.threads))
            elif name != ORACLE:  # whose time is estimated while it verifies the others
                contenders.append(BackendContender(get_backend(name, threads=request.threads)))
        except Exception as error:  # a library can raise anything while it loads
            cure = '; install the peers with pip install ".[peers]"' if name in PEERS else ""
            left_out[name] = f"{name} is left out: {error}{cure}"
    return contenders, left_out


def _main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C needs no second traceback
    fields = json.loads(sys.argv[1])
    request = Request(**fields | {"layers": [Layer(**layer) for layer in fields["layers"]]})
    if sys.platform == "linux":  # XLA has no setting for threads: it takes every CPU
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: request.threads])
    with os.fdopen(os.dup(1), "w", buffering=1) as parent:
        os.dup2(2, 1)  # what a library prints must not end up among the reports
        serve(request, lambda *message: print(json.dumps(message), file=parent))


if __name__ == "__main__":
    _main()
