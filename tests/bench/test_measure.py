"""The benchmark times only what it has verified, and does its arithmetic right."""

import sys
from dataclasses import asdict, replace

import numpy as np
import pytest
from goals import goals

import convref
from convref.bench import LAYERS, Layer, Record, Results, timing
from convref.bench.contenders import BackendContender
from convref.bench.measure import measure_layer
from convref.bench.results import Machine

LAYER = Layer("small", (3, 4, 40, 41), (6, 2, 3, 3), padding=1, groups=2)
MACHINE = Machine("processor", 2, 2, 256, 100.0, 10.0, {}, {})


class Spoiled(BackendContender):
    def __init__(self, task, spoil):
        super().__init__(convref.get_backend("numpy"))
        self.task, self.spoil = task, spoil

    def layer_calls(self, layer, operands):
        calls = super().layer_calls(layer, operands)
        return calls | {self.task: lambda: self.spoil(calls[self.task]())}


def crash(_):
    raise RuntimeError("no kernel\nmore detail")


@pytest.mark.parametrize(
    ("task", "spoil", "problem"),
    [
        ("forward", lambda y: y.astype(np.float16).astype(np.float32), "y["),
        ("forward", crash, "raised RuntimeError: no kernel"),
        ("gradients", lambda g: g._replace(dx=g.dx[..., ::-1]), "dx["),
        ("gradients", lambda g: g._replace(dw=0 * g.dw), "dw["),
        ("gradients", lambda g: g._replace(db=0 * g.db), "db["),
    ],
)
def test_a_wrong_result_is_reported_and_not_timed(task, spoil, problem):
    naive, *records = measure_layer(LAYER, [Spoiled(task, spoil)], rounds=1)
    assert (naive.contender, naive.estimated) == ("naive", True)
    assert [record.task for record in records if record.seconds is None] == [task]
    (found,) = [record.problem for record in records if record.problem]
    assert found.startswith(problem)


def test_a_layer_that_an_algorithm_does_not_cover_is_not_credited_to_it():
    contender = BackendContender(convref.get_backend("winograd"))
    _, *records = measure_layer(replace(LAYER, stride=2), [contender], rounds=1)
    assert {(each.fallback, each.algorithm, each.seconds) for each in records} == {
        (True, "direct", None)
    }
    _, forward, _, gradients = measure_layer(LAYER, [contender], rounds=1)
    assert (forward.algorithm, forward.problem) == ("winograd F(4x4, 3x3)", None)
    assert gradients.algorithm == "winograd F(4x4, 3x3) for dx and direct for dw"


def test_gflops_count_two_operations_a_term_and_two_passes_for_gradients():
    contender = BackendContender(convref.get_backend("numpy"))
    flops = 2 * (3 * 6 * 40 * 41) * (2 * 3 * 3)
    for record in measure_layer(LAYER, [contender], rounds=1):
        passes = 2 if record.task == "gradients" else 1
        assert record.gflops * 1e9 * record.seconds == pytest.approx(passes * flops)


def test_calls_take_turns_and_the_median_round_counts(monkeypatch):
    order, seconds = [], iter([1.0, 10.0, 5.0, 10.0, 2.0, 10.0])
    monkeypatch.setattr(timing, "time_once", lambda call: (call(), next(seconds)))
    calls = {name: lambda name=name: order.append(name) for name in "ab"}
    assert timing.interleave(calls, rounds=3) == {"a": (2.0, 1.0), "b": (10.0, 0.0)}
    assert order == list("ababab")


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_scratch_counts_temporaries_but_not_results():
    def call():
        temporary = np.ones(2**23)  # 64 MiB
        return temporary[: 2**21].copy()

    assert timing.scratch_bytes(call) == pytest.approx(2**26, abs=2**23)


def run_with(times):
    records = [
        Record(layer, task, contender, seconds)
        for (task, contender), pair in times.items()
        for layer, seconds in zip(LAYERS, pair)
    ]
    return Results(MACHINE, list(LAYERS.values())[:2], records)


def test_each_layer_is_held_to_its_own_fastest_peer():
    results = run_with(
        {
            ("prepared", "numba"): (1, 8),
            ("forward", "torch"): (9, 4),
            ("prepared", "onnxruntime"): (8, 9),
        }
    )
    mean, _, worst = goals(results)
    assert (mean.measured, mean.met) == (pytest.approx(2), True)
    assert (worst.measured, worst.met) == (0.5, False)


def test_a_target_is_not_judged_on_the_layers_that_happened_to_work():
    results = run_with({("forward", "numba"): (1, None), ("forward", "torch"): (2, 2)})
    assert goals(results) == []


def test_results_survive_saving():
    results = run_with({("forward", "numba"): (1, 2)})
    assert Results.from_dict(asdict(results)) == results
