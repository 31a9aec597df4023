"""ONNX's own floating-point node cases, on every backend."""

from importlib import import_module

import pytest
from numpy.testing import assert_allclose
from onnx.backend.test.case import node as node_cases

from convref.frameworks import from_onnx

METHODS = {
    "Conv": "convolve",
    "ConvTranspose": "convolve_transpose",
    "Relu": "relu",
    "Sigmoid": "sigmoid",
    "Tanh": "tanh",
    "Softmax": "softmax",
    "Add": "add",
    "Mul": "multiply",
    "Neg": "negate",
}


def collect():
    """Importing an operator's module registers its cases. `collect_testcases` builds them all."""
    for operator in METHODS:
        import_module(f"{node_cases.__name__}.{operator.lower()}")
    return [
        case
        for case in node_cases._NodeTestCases
        if "_expanded" not in case.name  # the same data, for a graph of other operators
        and case.model.graph.node[0].op_type in METHODS
        and case.data_sets[0][0][0].dtype.kind == "f"
    ]


CASES = collect()


def test_no_case_goes_missing():
    assert {case.model.graph.node[0].op_type for case in CASES} == set(METHODS)
    assert len(CASES) >= 36


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node_case(be, case):
    (node,) = case.model.graph.node
    for inputs, (expected,) in case.data_sets:
        options = {attribute.name: attribute.i for attribute in node.attribute}  # Softmax's axis
        rounding = case.atol
        if node.op_type.startswith("Conv"):
            options = from_onnx(node, x_shape=inputs[0].shape, w_shape=inputs[1].shape)
            if be.accuracy != "componentwise":  # its error scales with the largest output
                rounding = 1e-5 * abs(expected).max()
        result = getattr(be, METHODS[node.op_type])(*inputs, **options)
        assert_allclose(result, expected, rtol=case.rtol, atol=rounding, strict=True)
