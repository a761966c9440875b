"""Loads and stores of several elements at once."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import exchanged, removed
from kernelgauge.mutate.pattern import same
from kernelgauge.mutate.rule import ASSIGNMENT, CALL, MEMBER, STATEMENT, SUBSCRIPT, Rule
from kernelgauge.mutate.scope import Scope, arguments_of, callee_of, field

_COMPONENT_BEFORE = {"y": "x", "z": "y", "w": "z"}


def _is_component(scope: Scope, node: Node) -> bool:
    variable = scope.variable(field(node, "argument"))
    return node.type in MEMBER and bool(variable and variable.vector and variable.kind == "float")


def _wrong_component(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    component = field(node, "field")
    if _is_component(scope, node) and scope.text(component) in _COMPONENT_BEFORE:
        yield [syntax.replace(component, _COMPONENT_BEFORE[scope.text(component)])]


def _swap_components(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    parts = arguments_of(node)
    if re.fullmatch(r"make_float[234]", callee_of(node)) and len(parts) > 1 and not same(parts[-2], parts[-1]):
        yield exchanged(scope, parts[-2], parts[-1])


def _handles_last_component(scope: Scope, node: Node) -> bool:
    members = [each for each in syntax.walk(node) if _is_component(scope, each)]
    return node.type in ASSIGNMENT and {scope.text(field(each, "field")) for each in members} == {"w"}


def _narrow_copy(scope: Scope, node: Node) -> Iterator[str]:
    """Where a vector goes straight from memory to memory."""
    sides = (field(node, "left"), field(node, "right"))
    if all("float4" in scope.text(each) and each.type in (*SUBSCRIPT, "pointer_expression") for each in sides):
        yield scope.text(node).replace("float4", "float2")


RULES = [
    Rule("wrong-component", "v.y becomes v.x, as on a copied line", MEMBER, _wrong_component).at_most(3),
    Rule("swap-components", "a vector is put together in the wrong order", CALL, _swap_components).at_most(2),
    Rule(
        "drop-component", "a vector's last component is left out", STATEMENT, removed(_handles_last_component)
    ).at_most(2),
    Rule("narrow-vector-copy", "two floats are copied for four", ASSIGNMENT, _narrow_copy).at_most(2),
]
