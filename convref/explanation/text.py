"""An explanation as plain text."""

from math import prod
from textwrap import indent, wrap
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .facts import Explanation

FRAMEWORKS = {"pytorch": "PyTorch", "tensorflow": "TensorFlow", "jax": "JAX", "onnx": "ONNX"}
LABEL_WIDTH = 17
WARNING_WIDTH = 72


def describe(facts: "Explanation") -> str:
    """Return the facts under their labels, and then each framework's call."""
    pads = ", ".join(f"{axis.name} {axis.padding}" for axis in facts.axes)
    rows = {
        "Input": [str(facts.x_shape)],
        "Weights": [str(facts.w_shape) + (f" in {facts.groups} groups" * (facts.groups > 1))],
        "Output": [
            str(facts.output_shape),
            "(before + size + after - window) // stride + 1",
            *(f"{axis.name}: {axis.arithmetic}" for axis in facts.axes),
        ],
        "Padding": [f"{pads}: {facts.padding_mode}" if any(map(any, facts.padding)) else "none"],
        "Receptive field": _receptive_field(facts),
        "Unread cells": _unread(facts),
        "FLOPs": [f"{facts.flops:,} = 2 * {facts.terms:,} * {prod(facts.output_shape):,} outputs"],
        "Column matrix": [_column_matrix(facts)],
        "Warning": [line for text in facts.warnings for line in wrap(text, WARNING_WIDTH)],
    }
    lines = [
        f"{'' if number else label:{LABEL_WIDTH}}{line}"
        for label, row in rows.items()
        for number, line in enumerate(row)
    ]
    for name, call in facts.calls.items():
        lines += ["", FRAMEWORKS[name], indent(str(call), "    ")]
    return "\n".join(lines)


def _receptive_field(facts: "Explanation") -> list[str]:
    dilated = [
        f"{axis.name}: {axis.dilation} * ({axis.taps} - 1) + 1 = {axis.window}"
        for axis in facts.axes
        if axis.window > axis.taps
    ]
    return [" x ".join(map(str, facts.receptive_field)), *dilated]


def _unread(facts: "Explanation") -> list[str]:
    if not facts.unread_count:
        return ["none"]
    lines = [f"{facts.unread_count:,} of {prod(axis.size for axis in facts.axes):,} in a channel"]
    for axis in facts.axes:
        if axis.unread_count:
            more = axis.unread_count - len(axis.first_unread)
            cells = ", ".join(map(str, axis.first_unread))
            lines.append(f"{axis.name}: at {cells}" + (f" and {more:,} more" if more else ""))
    return lines


def _column_matrix(facts: "Explanation") -> str:
    rows, columns = facts.column_shape
    text = f"{rows:,} x {columns:,}: {facts.column_bytes:,} bytes in float32"
    if entries := prod(facts.x_shape):
        text += f", {rows * columns / entries:,.2f} times the input"
    return text
