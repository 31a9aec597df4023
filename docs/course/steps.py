"""From a scalar loop to the shipped Numba backend, one step at a time. Chapter 9 explains each.

    python docs/course/steps.py benchmarks/steps.json

verifies the steps, times them and saves the results. To stay short, the first four handle only
two spatial axes and one group, with no stride or dilation. They take an x that is already padded.
"""

import argparse
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numba import njit

import convref
from convref.bench import LAYERS, Results
from convref.bench.launch import restart_with_settings
from convref.bench.machine import describe_machine, measure_peaks
from convref.bench.measure import measure_layer
from convref.threads import thread_count
from convref_backends.numba_direct.tiles import choose_tile, weighted_sums
from convref_backends.simd.host import lane_count
from convref_backends.simd.memory import round_up
from convref_backends.simd.vectors import lanes, load, load_splat, store

LAYER = LAYERS["resnet-56"]
ROUNDS = 7
TILE = choose_tile(channels=LAYER.w_shape[0], most_columns=3)


@njit
def scalar(x, w, bias):
    batch, channels, height, width = x.shape
    filters, _, rows, columns = w.shape
    y = np.empty((batch, filters, height - rows + 1, width - columns + 1), x.dtype)
    for n, o, i, j in np.ndindex(y.shape):
        total = bias[o]
        for c in range(channels):
            for a in range(rows):
                for b in range(columns):
                    total += w[o, c, a, b] * x[n, c, i + a, j + b]
        y[n, o, i, j] = total
    return y


@njit
def flat(y, x, w, bias, offsets):
    for o in range(len(w)):
        sums = y[o]
        sums[:] = bias[o]
        for k in range(len(offsets)):
            weight, cells = w[o, k], x[offsets[k] :]
            for p in range(len(sums)):
                sums[p] += weight * cells[p]


@njit
def vectors(y, x, w, bias, offsets):
    for p in range(0, y.shape[1], lanes(x)):
        for o in range(len(w)):
            weights = w[o]
            sums = load_splat(bias, o)
            for k in range(len(offsets)):
                sums += load_splat(weights, k) * load(x, offsets[k] + p)
            store(y[o], p, sums)


@njit
def tiled(y, x, w, bias, offsets):
    height, width = len(TILE[0]), len(TILE[1]) * lanes(x)
    terms = np.arange(len(offsets))
    for p in range(0, y.shape[1], width):
        for o in range(0, len(w), height):
            rows = min(height, len(w) - o)
            results = y[o:].ravel()[p:], y.shape[1]
            weights = w[o:].ravel(), len(terms), terms
            weighted_sums(*results, TILE, rows, bias[o:], *weights, x[p:], offsets)


def on_flat_samples(kernel, x, w, bias):
    """Call a kernel on each flattened sample, and drop the outputs that wrap around a row."""
    batch, _, height, width = x.shape
    filters, _, rows, columns = w.shape
    c, a, b = np.indices(w.shape[1:]).reshape(3, -1)
    offsets = (c * height + a) * width + b
    positions = (height - rows + 1) * width

    # Both buffers are long enough for whole tiles, so that no kernel needs a remainder loop.
    length = round_up(positions, len(TILE[1]) * lane_count(x.itemsize))
    cells = np.zeros(max(x[0].size, offsets[-1] + length), x.dtype)
    sums = np.empty((round_up(filters, len(TILE[0])), length), x.dtype)
    y = np.empty((batch, filters, height - rows + 1, width - columns + 1), x.dtype)
    for n in range(batch):
        cells[: x[n].size] = x[n].ravel()
        kernel(sums, cells, w.reshape(filters, -1), bias, offsets)
        y[n] = sums[:filters, :positions].reshape(filters, -1, width)[..., : y.shape[3]]
    return y


def with_padding(convolve, x, w, bias, padding):
    return convolve(np.pad(x, ((0, 0), (0, 0), *padding)), w, bias)


@dataclass
class Step:
    """A function `(x, w, bias, padding) -> y`, as a contender in the benchmark."""

    name: str
    convolve: Callable
    accuracy = "componentwise"

    def layer_calls(self, layer, operands):
        x, w, bias, _ = operands
        return {"forward": partial(self.convolve, x, w, bias, padding=layer.geometry.padding)}

    def algorithm(self, layer, task):
        return "direct"


def all_steps(threads):
    return [
        Step("Scalar loop", partial(with_padding, scalar)),
        Step("Flat offsets", partial(with_padding, partial(on_flat_samples, flat))),
        Step("Vector sum", partial(with_padding, partial(on_flat_samples, vectors))),
        Step("Register tile", partial(with_padding, partial(on_flat_samples, tiled))),
        Step("Shipped backend", convref.get_backend("numba", threads=1).convolve),
        Step("Threads", convref.get_backend("numba", threads=threads).convolve),
    ]


def measure(layer, steps, threads, rounds):
    """Verify and time the steps. A wrong one is an error, since its time would mean nothing."""
    machine = measure_peaks(describe_machine(threads))
    records = [each for each in measure_layer(layer, steps, rounds) if not each.estimated]
    for record in records:
        if record.problem:
            raise ValueError(f"{record.contender} is wrong: {record.problem}")
    return Results(measure_peaks(machine), [layer], records)


def main():
    parser = argparse.ArgumentParser(description="Verify and time the steps of chapter 9.")
    parser.add_argument("output", type=Path, nargs="?", help="a JSON file for the results")
    output = parser.parse_args().output
    restart_with_settings()

    threads = thread_count()
    results = measure(LAYER, all_steps(threads), threads, ROUNDS)
    for record in results.records:
        print(f"{record.contender:16} {record.gflops:6.1f} GFLOP/s  ±{record.spread:.0%}")
    if output:
        output.write_text(json.dumps(asdict(results), indent=2) + "\n")


if __name__ == "__main__":
    main()
