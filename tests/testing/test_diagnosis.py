"""A failure teaches: it is minimal, true in what it says, rightly named, and reproducible."""

import re
import runpy
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import convref
from convref.testing import Case, Checker
from convref.testing.mistakes.correct import convolve, describe, gradient

check = partial(convref.check, max_terms=5_000)


def wrong_when(predicate):
    def function(x, w, bias=None, **options):
        return convolve(x, w, bias, **options) + bool(predicate(x, w, options))

    return function


@pytest.mark.slow
@pytest.mark.parametrize(
    ("predicate", "conditions", "fields"),
    [
        (lambda x, w, o: x.shape[-1] > 11, ["width > 11"], {"size": (1, 12)}),
        (lambda x, w, o: len(w) > 4, ["output channels > 4"], {"filters": 5}),
        (lambda x, w, o: x.itemsize == 8, ["the dtype is float64"], {"dtype": "float64"}),
        (
            lambda x, w, o: not x.flags.writeable,
            ["x is read-only"],
            {"memory": ("read_only", "contiguous", "contiguous")},
        ),
        (
            lambda x, w, o: o["stride"] != 1 and o["dilation"] != 1,
            ["stride > 1", "dilation > 1"],
            {"stride": 2, "dilation": 2},
        ),
        (
            lambda x, w, o: len(x) > 1 and o["groups"] == 1,
            ["groups = 1", "batch > 1"],
            {"batch": 2},
        ),
    ],
)
def test_an_unlisted_fault_is_one_minimal_failure_with_its_conditions(
    predicate, conditions, fields
):
    report = check(wrong_when(predicate))
    [failure] = report.failures
    assert replace(failure.case, seed=0) == Case(**{"size": (1, 1), "kernel": (1, 1)} | fields)
    assert failure.diagnosis == f"Wrong only when {' and '.join(conditions)}."
    assert (failure.actual - failure.expected, failure.index) == (1, (0, 0, 0, 0))
    assert len(failure.checks) == report.checks_failed
    assert len(str(report).splitlines()) < 20


def test_a_condition_is_not_an_accident_of_the_smallest_case():
    # At its smallest this has 7 channels, but a wider kernel needs fewer.
    [failure] = check(wrong_when(lambda x, w, o: w[0].size > 6)).failures
    assert failure.conditions == ("terms per sum > 6",)


def wrong_on(is_wrong):
    return wrong_when(lambda x, w, options: is_wrong(describe(x, w, options)))


@pytest.mark.parametrize(
    ("is_wrong", "conditions"),
    [
        (lambda g: g.out_channels % 16 == 0, "output channels is a multiple of 16"),
        (lambda g: any(taps % 2 == 0 for taps in g.kernel_size), "a side of the kernel is even"),
        (lambda g: g.input_size[1] % 2 and g.batch > 1, "batch > 1 and width is odd"),
        (
            lambda g: g.groups == g.in_channels > 1 and g.input_size[0] == 1,
            "the layer is depthwise and height = 1",
        ),
        (
            lambda g: g.in_channels == g.out_channels > 2,
            "input channels = output channels and input channels > 2",
        ),
    ],
)
@pytest.mark.slow
def test_parity_multiples_and_equalities_are_put_into_words(is_wrong, conditions):
    [failure] = check(wrong_on(is_wrong)).failures
    assert failure.diagnosis == f"Wrong only when {conditions}."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("is_wrong", "truths"),
    [
        (lambda g: sum(g.input_size) % 7 == 3, {"longest side > 1"}),
        (
            lambda g: g.output_size[1] % 4 == 1 and g.output_size[1] > 4,
            {"output width is odd", *[f"output width > {n}" for n in range(1, 5)]},
        ),
        (lambda g: g.batch + g.in_channels > 12, set()),
        (
            lambda g: g.group_out_channels == 2 * g.group_in_channels,
            {
                "input channels and output channels differ",
                "output channels per group > 1",
                "output channels > 1",
            },
        ),
    ],
)
def test_where_there_are_no_words_for_a_fault_it_says_nothing_false(is_wrong, truths):
    [failure] = check(wrong_on(is_wrong)).failures
    assert set(failure.conditions) <= truths


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_count_per_group_is_not_confused_with_the_total(seed):
    tail = wrong_on(lambda g: g.batch > 1 and g.group_out_channels > 8 and g.group_out_channels % 8)
    [failure] = check(tail, seed=seed).failures
    assert "output channels per group is not a multiple of 8" in failure.conditions
    assert "output channels is not a multiple of 8" not in failure.conditions


def last_column_zero_when(predicate):
    def function(x, w, bias=None, **options):
        y = convolve(x, w, bias, **options)
        y[..., -1] *= not predicate(describe(x, w, options))
        return y

    return function


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_call_that_passes_by_luck_sets_no_limit(seed):
    """Wide padding makes the last column 0 anyway."""
    function = last_column_zero_when(lambda g: g.kernel_size[1] == 2 and g.padding[1][0] > 0)
    [failure] = check(function, seed=seed, skip="bias").failures
    assert {*failure.conditions} - {"padding > 0", "padding along the width > 0"} == {
        "kernel width = 2"
    }


@pytest.mark.slow
def test_a_mistake_is_not_named_if_it_is_wrong_where_the_code_is_right():
    function = last_column_zero_when(lambda g: g.y_shape[-1] > 64 and g.y_shape[-1] % 64 == 1)
    assert [failure.mistake for failure in convref.check(function).failures] == [None]


def test_only_when_is_not_said_of_one_fault_among_several():
    report = check(wrong_when(lambda x, w, options: len(x) > 2 or options["stride"] != 1))
    assert {each.diagnosis for each in report.failures} == {
        "Seen when batch > 2.",
        "Seen when stride > 1.",
    }


def test_the_wrong_gradient_is_singled_out():
    def backward(x, w, dy, stride):
        dx, dw, db = gradient(x, w, dy, stride=stride)
        return dx + (stride != 1), dw, db

    [failure] = check(backward, op="convolve_gradient").failures
    assert failure.diagnosis == "Wrong only when stride > 1 and only dx."


def test_a_changed_input_is_one_failure():
    def clears(x, w):
        y = convolve(x, w)
        x[...] = 0
        return y

    [failure] = check(clears).failures
    assert failure.mismatch.kind == "input changed"


def flipped(x, w, bias=None):
    return convolve(x, np.flip(w, (2, 3)), bias)


def test_a_known_mistake_is_named_from_a_whole_run_and_from_one_check():
    checker = Checker(flipped)
    outcome = next(each for each in map(checker.run, checker.checks) if each.faults)
    for failure in (*check(flipped).failures, checker.explain(outcome)):
        assert failure.mistake == "flipped_kernel"
        assert "the kernel is flipped" in failure.diagnosis
        assert Path(re.search("file://(.*)", str(failure))[1]).is_file()


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: convolve(x, w[..., ::-1]),
        lambda x, w: convolve(x, np.flip(w, (1, 2, 3))),
        lambda x, w: flipped(x, w) if len(x) < 3 else convolve(x, w),
    ],
)
def test_a_fault_that_matches_only_on_the_smallest_case_is_not_named(function):
    assert {failure.mistake for failure in check(function).failures} == {None}


def test_two_faults_are_two_failures():
    failures = check(lambda x, w, bias: flipped(x, w)).failures
    assert [each.conditions for each in failures] == [("kernel taps > 1",), ("there is a bias",)]
    assert {each.mistake for each in failures} == {None}


FAULTY = """
from convref.testing.mistakes.correct import convolve

last = {}

def conv(x, w, stride=1):
    return convolve(x, w, stride=stride) * (2 if BROKEN and stride != 1 else 1)

def stale(x, w):
    return convolve(x, last.setdefault((w.shape, w.dtype), w.copy()) if BROKEN else w)
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["conv", "stale"])
def test_the_snippet_fails_in_a_new_process_until_the_fault_is_mended(name, tmp_path, monkeypatch):
    path = tmp_path / f"it's_{name}.py" if name == "stale" else tmp_path / "homework.py"
    path.write_text(FAULTY + "BROKEN = True\n")
    module = type(sys)(path.stem)
    module.__file__ = str(path)
    monkeypatch.setitem(sys.modules, path.stem, module)
    vars(module)[name] = runpy.run_path(str(path), run_name=path.stem)[name]
    [failure] = check(partial(vars(module)[name])).failures

    def paste():
        command = [sys.executable, "-B", "-c", failure.reproduce]
        return subprocess.run(command, capture_output=True, text=True)

    assert "AssertionError" in paste().stderr
    path.write_text(FAULTY + "BROKEN = False\n")
    assert paste().returncode == 0


def test_the_snippet_of_a_lambda_runs_in_the_same_process():
    [failure] = check(lambda x: x, op="negate").failures
    with pytest.raises(AssertionError, match="expected"):
        exec(failure.reproduce, {})
    with pytest.raises(LookupError, match="put your function"):
        convref.testing.recall("negate", "never_checked")
