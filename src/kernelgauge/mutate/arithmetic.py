"""Wrong arithmetic on the data."""

from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.mutate.rule import (
    ASSIGNMENT,
    BINARY,
    Rule,
    on_floats,
    only_operand,
    operator,
    stored_value,
    swapped_operands,
)
from kernelgauge.mutate.scope import Scope, field, operator_of


def _drop_negation(scope: Scope, node: Node) -> Iterator[str]:
    if operator_of(node) == "-" and on_floats(scope, node):
        yield scope.text(field(node, "argument"))


RULES = [
    Rule("add-to-subtract", "a + b becomes a - b", BINARY, operator({"+": "-"}, on_floats)),
    Rule("subtract-to-add", "a - b becomes a + b", BINARY, operator({"-": "+"}, on_floats)),
    Rule("multiply-to-add", "a * b becomes a + b", BINARY, operator({"*": "+"}, on_floats)),
    Rule("multiply-to-divide", "a * b becomes a / b", BINARY + ASSIGNMENT, operator({"*": "/", "*=": "/="}, on_floats)),
    Rule("divide-to-multiply", "a / b becomes a * b", BINARY + ASSIGNMENT, operator({"/": "*", "/=": "*="}, on_floats)),
    Rule("swap-subtraction", "a - b becomes b - a", BINARY, swapped_operands("-", on_floats)),
    Rule("swap-division", "a / b becomes b / a", BINARY, swapped_operands("/", on_floats)),
    Rule("drop-term", "a + b or a - b becomes a", BINARY, only_operand(("+", "-"), ("left",), on_floats)),
    Rule("drop-factor", "a * b or a / b becomes a", BINARY, only_operand(("*", "/"), ("left",), on_floats)),
    Rule("drop-negation", "-a becomes a", ("unary_expression",), _drop_negation),
    Rule("accumulate-to-assign", "sum += a becomes sum = a", ASSIGNMENT, operator({"+=": "="}, on_floats)),
    Rule("accumulate-to-subtract", "sum += a becomes sum -= a", ASSIGNMENT, operator({"+=": "-="}, on_floats)),
    Rule("negate-store", "a result is stored with the wrong sign", ASSIGNMENT, stored_value("-({})")),
]
