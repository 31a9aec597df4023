"""An integer accumulator that is one bit too narrow fails, in `check` and on vectors."""

from functools import partial

import numpy as np
import pytest

import convref
from convref import quantized
from convref.testing import Checker, operands, parameters
from convref.testing.vectors import check_results, write_vectors
from convref.testing.vectors.manifest import load

ONE_FILTER = {"kernel": 3, "channels": 1, "filters": 1, "groups": 1}
NO_ZERO_POINTS = ("x_zero", "w_zero", "y_zero", "bias")
OPERATIONS = ("convolve_integer", "convolve_quantized")


def wrapping(bits):
    return lambda sums: (sums + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def saturating(bits):
    return lambda sums: sums.clip(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def design(op, sums_of):
    """Return a kernel with no zero points, from a function that gives its sums."""

    def integer(x, w, stride=1, padding=0, dilation=1):
        return sums_of(x, w, stride=stride, padding=padding, dilation=dilation).astype(np.int32)

    def scaled(x, w, x_scale, w_scale, y_scale, stride=1, padding=0, dilation=1):
        sums = integer(x, w, stride, padding, dilation)
        scales = x_scale, np.reshape(w_scale, (-1, 1, 1)), y_scale
        return quantized.requantize(sums, *scales, 0, x.dtype, "onnxruntime")

    return integer if op == "convolve_integer" else scaled


def narrowed(op, narrow):
    def sums_of(x, w, **options):
        return narrow(quantized.convolve_integer(x, w, **options).astype(np.int64))

    return design(op, sums_of)


def in_float32(x, w, **options):
    return convref.get_backend("numpy").convolve(x.astype("f4"), w.astype("f4"), **options)


def first_failure(function, **keywords):
    checker = Checker(function, dtype="int8", **keywords)
    at_the_limits = [check for check in checker.checks if check.label.startswith("longest")]
    failed = (outcome for outcome in map(checker.run, at_the_limits) if outcome.faults)
    return next(failed, None), checker


def run_on_vectors(folder, function, **keywords):
    write_vectors(folder, skip=(*NO_ZERO_POINTS, "groups"), **keywords)
    for vector in load(folder).vectors:
        scales = {name: each for name, each in vector.parameters.items() if "scale" in name}
        y = function(*vector.inputs.values(), **scales, **vector.case.options)
        np.save(folder / f"results/{vector.name}_y.npy", y)
    return check_results(folder)


@pytest.mark.parametrize("op", OPERATIONS)
@pytest.mark.parametrize(
    ("only", "needed"),
    [
        (ONE_FILTER, 19),
        ({"kernel": 3, "channels": range(8, 129, 8)}, 26),
        ({"kernel": [1, 5], "channels": 3, "stride": 2, "padding": 1}, 22),
        ({"kernel": (1, [3, 7]), "channels": [2, 9], "size": range(1, 99), "dilation": 2}, 21),
        ({"channels": 4, "size": 6, "padding": 0}, 23),
        (None, 32),
    ],
)
@pytest.mark.slow
def test_the_width_that_the_shapes_need_passes_and_one_bit_less_fails(op, only, needed, tmp_path):
    for kind in (wrapping, saturating):
        assert first_failure(narrowed(op, kind(needed - 1)), op=op, only=only)[0]
        assert not first_failure(narrowed(op, kind(needed)), op=op, only=only)[0]
    if only:
        on_vectors = partial(run_on_vectors, tmp_path, op=op, only=only, count=6)
        assert on_vectors(narrowed(op, wrapping(needed - 1))).state == "failed"
        assert on_vectors(narrowed(op, wrapping(needed))).passed


def test_a_sum_that_is_a_power_of_two_needs_a_bit_more():
    only = {"kernel": 1, "channels": 8}
    op = "convolve_integer"
    assert first_failure(narrowed(op, wrapping(18)), op=op, only=only)[0]


@pytest.mark.slow
@pytest.mark.parametrize("op", OPERATIONS)
@pytest.mark.parametrize(
    ("narrow", "words"),
    [
        (wrapping(17), "an accumulator of 17 bits that wraps around"),
        (wrapping(22), "an accumulator of 22 bits that wraps around"),
        (saturating(20), "an accumulator of 20 bits that saturates"),
    ],
)
def test_the_report_names_the_width(op, narrow, words, tmp_path):
    function = narrowed(op, narrow)
    in_check = convref.check(function, op=op, dtype="int8", max_terms=1_000)
    for report in (in_check, run_on_vectors(tmp_path, function, op=op)):
        (failure,) = report.failures
        assert words in failure.diagnosis


@pytest.mark.slow
@pytest.mark.parametrize("op", OPERATIONS)
def test_sums_in_float32_fail_and_are_named(op, tmp_path):
    function = design(op, in_float32)
    outcome, checker = first_failure(function, op=op)
    assert "float32 accumulator" in checker.explain(outcome).diagnosis
    assert "float32 accumulator" in str(run_on_vectors(tmp_path, function, op=op))


@pytest.mark.parametrize(
    ("dtype", "weights", "zeros", "products"),
    [
        ("int8", "int8", (), (-128 * 127, 128 * 128)),
        ("uint8", "int8", (), (-255 * 128, 255 * 127)),
        ("int8", "int8", ("x_zero", "w_zero"), (-255 * 255, 255 * 255)),
        ("uint8", "uint8", ("x_zero", "w_zero"), (-255 * 255, 255 * 255)),
    ],
)
def test_sums_reach_both_limits(dtype, weights, zeros, products):
    checker = Checker(quantized.convolve_integer, op="convolve_integer", only=ONE_FILTER)
    reached = []
    for case in (check.case for check in checker.checks):
        if (case.dtype, case.weights, case.zeros) == (dtype, weights, zeros):
            arrays = operands(case).values()
            reached += [
                *quantized.convolve_integer(*arrays, **parameters(case), **case.options).flat
            ]
    assert (min(reached), max(reached)) == (9 * products[0], 9 * products[1])


def test_the_verdict_names_the_sums_that_were_out_of_reach(tmp_path):
    op = "convolve_integer"
    right = narrowed(op, wrapping(32))
    report = convref.check(right, op=op, dtype="int8", max_terms=100)
    assert "sums of over 22 bits" in report.untested
    assert "sums of over 30 bits" in run_on_vectors(tmp_path, right, op=op, count=3).untested


@pytest.mark.slow
def test_another_fault_is_not_put_down_to_the_accumulator():
    def flipped(x, w, **options):
        return quantized.convolve_integer(x, w[..., ::-1], **options)

    for op in OPERATIONS:
        report = convref.check(design(op, flipped), op=op, dtype="int8", max_terms=500)
        assert report.state == "failed"
        assert "accumulator" not in str(report)


@pytest.mark.parametrize(("bits", "passes"), [(19, False), (20, True)])
def test_an_accumulator_that_holds_the_bias_needs_a_bit_more(bits, passes):
    def conv(x, w, bias, x_scale, w_scale, y_scale):
        sums = quantized.convolve_integer(x, w).astype(np.int64) + bias[:, None, None]
        return quantized.requantize(
            wrapping(bits)(sums), x_scale, w_scale, y_scale, 0, x.dtype, "onnxruntime"
        )

    keywords = {"op": "convolve_quantized", "only": ONE_FILTER, "skip": "per_channel"}
    assert (first_failure(conv, **keywords)[0] is None) == passes
