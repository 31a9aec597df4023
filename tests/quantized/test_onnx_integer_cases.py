"""ONNX's own ConvInteger and QLinearConv node cases."""

import pytest
from numpy.testing import assert_array_equal
from onnx.backend.test.case import node as node_cases
from onnx.backend.test.case.node import convinteger, qlinearconv  # noqa: F401 (they add the cases)

from convref import quantized
from convref.frameworks import from_onnx

OPERATORS = {"ConvInteger", "QLinearConv"}
CASES = [
    each for each in node_cases._NodeTestCases if each.model.graph.node[0].op_type in OPERATORS
]


def test_no_case_goes_missing():
    assert {case.model.graph.node[0].op_type for case in CASES} == OPERATORS


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node_case(case):
    (node,) = case.model.graph.node
    for inputs, (expected,) in case.data_sets:
        if node.op_type == "ConvInteger":
            y = quantized.convolve_integer(*inputs, **from_onnx(node))
        else:
            names = (
                "x",
                "x_scale",
                "x_zero",
                "w",
                "w_scale",
                "w_zero",
                "y_scale",
                "y_zero",
                "bias",
            )
            y = quantized.convolve(**dict(zip(names, inputs)), **from_onnx(node))
        assert_array_equal(y, expected, strict=True)
