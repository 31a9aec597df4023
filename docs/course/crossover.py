"""Times direct, Winograd and FFT convolution as the kernel and the channels grow, for chapter 11.

python docs/course/crossover.py benchmarks/crossover.json
"""

import argparse
import json
import math
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path

import convref
from convref.bench import Layer, Record, Results
from convref.bench.launch import restart_with_settings
from convref.bench.machine import describe_machine
from convref.bench.measure import NAIVE_BUDGET, draw_operands, measure
from convref.compare.measuring import trial_of
from convref.testing import expect_convolution
from convref.threads import thread_count
from convref_backends.winograd import cost

ROUNDS = 7
LAYERS = [
    *[
        Layer(f"kernel {k}", (1, 1, 512, 512), (1, 1, k, k), padding="same")
        for k in (3, 5, 7, 11, 15, 21, 31, 45)
    ],
    *[
        Layer(f"channels {c}", (8, c, 28, 28), (c, c, 3, 3), padding=1)
        for c in (2, 4, 8, 16, 32, 64, 128, 256)
    ],
]


def time_layer(layer):
    x, w, _, _ = draw_operands(layer)
    expectation = expect_convolution(x, w, budget=NAIVE_BUDGET, **layer.options)
    trials = {}
    for be in map(convref.get_backend, ("numba", "winograd", "fft")):
        method = be.prepared_algorithm(layer.geometry)
        if be.name == "numba" or method != "direct":
            record = Record(layer.name, "prepared", be.name, algorithm=method)
            call = partial(be.prepare(w, **layer.options), x)
            trials[record] = trial_of(call, expectation.under(be.accuracy))
    return measure(trials, ROUNDS)


def main():
    parser = argparse.ArgumentParser(description="Time the crossovers of chapter 11.")
    parser.add_argument("output", type=Path, help="a JSON file for the results")
    output = parser.parse_args().output
    restart_with_settings()
    cost.SHARE_TO_WIN = math.inf  # show Winograd also where the backend would not choose it

    records = [record for layer in LAYERS for record in time_layer(layer)]
    for record in records:
        if record.problem:
            sys.exit(f"{record.contender} is wrong on {record.subject}: {record.problem}")
    results = Results(describe_machine(thread_count()), LAYERS, records)
    output.write_text(json.dumps(asdict(results), indent=2) + "\n")


if __name__ == "__main__":
    main()
