"""Offsets that outgrow 32 bits. Few inputs are large enough to show these, so a function gets one of each."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import grouped
from kernelgauge.mutate.idioms import is_position
from kernelgauge.mutate.rule import BINARY, CALL, DECLARATION, NAME, Rule
from kernelgauge.mutate.scope import Scope, arguments_of, callee_of, field, operator_of

_WIDE = re.compile(r"(std::)?(u?int64_t|s?size_t|ptrdiff_t)|(unsigned )?long( long)?")


def _is_multiplied(node: Node) -> bool:
    return node.parent is not None and node.parent.type in BINARY and operator_of(node.parent) == "*"


def _is_unsigned(scope: Scope, node: Node) -> bool:
    """A product with blockIdx holds 2^32, which is more elements than a test's tensor has."""
    return scope.text(node).startswith(("blockIdx", "gridDim"))


def _drop_widening_cast(scope: Scope, node: Node) -> Iterator[str]:
    if node.type in CALL:
        is_cast = callee_of(node) == "static_cast"
        target = scope.text(field(node, "function")).removeprefix("static_cast" * is_cast).strip("<> ")
        values = arguments_of(node)
    else:
        target, values = scope.text(field(node, "type")), [field(node, "value")]
    if _WIDE.fullmatch(target) and len(values) == 1 and _is_multiplied(node) and not _is_unsigned(scope, values[0]):
        yield grouped(scope, values[0])


def _narrow_index(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    declarator = field(node, "declarator")
    is_wide = _WIDE.fullmatch(scope.text(field(node, "type"))) and field(declarator, "declarator").type in NAME
    if is_wide and any(
        _is_multiplied(each) and is_position(scope, each) for each in syntax.walk(field(declarator, "value"))
    ):
        yield [syntax.replace(field(node, "type"), "int")]


RULES = [
    Rule(
        "drop-widening-cast",
        "a product of indices is taken in 32 bits",
        ("cast_expression", *CALL),
        _drop_widening_cast,
    ).at_most(1),
    Rule("narrow-index", "a 64-bit offset is kept in an int", DECLARATION, _narrow_index).at_most(1),
]
