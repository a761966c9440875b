"""Integers that stand for nothing: a label of -100, a page or an index of -1."""

from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.idioms import comparing_indices
from kernelgauge.mutate.origins import is_loaded
from kernelgauge.mutate.rule import ASSIGNMENT, BINARY, SUBSCRIPT, Rule
from kernelgauge.mutate.scope import Scope, field, number, operator_of, unwrapped


def _ignore_sentinel(scope: Scope, node: Node) -> Iterator[str]:
    """`drop-guard` has the tests that are written with < or >=."""
    sentinel = field(node, "right")
    if operator_of(node) in ("==", "!=") and comparing_indices(scope, node):
        is_sentinel = (number(scope.text(scope.definition(sentinel))) or 0) < 0 or scope.text(sentinel) in scope.sizes()
        if is_sentinel and is_loaded(scope, field(node, "left")):
            yield "false" if operator_of(node) == "==" else "true"


def _sentinel_to_zero(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    """In global memory. A thread's own -1 is nearly always overwritten."""
    target, value = field(node, "left"), unwrapped(field(node, "right"))
    variable = scope.variable(target)
    if target.type in SUBSCRIPT and variable and variable.parameter and variable.kind == "int":
        choices = {field(value, "consequence"): None, field(value, "alternative"): None}
        yield from ([syntax.replace(each, "0")] for each in choices if number(scope.text(each)) in (-1, -100))


RULES = [
    Rule(
        "ignore-sentinel", "a label of -100 or an index of -1 is taken as a real one", BINARY, _ignore_sentinel
    ).at_most(3),
    Rule("sentinel-to-zero", "an empty place is marked with 0, not -1", ASSIGNMENT, _sentinel_to_zero).at_most(2),
]
