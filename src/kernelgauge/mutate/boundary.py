"""Faults at the edges: guards, first and last elements, partial tiles."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.rule import BINARY, Rule, comparing_indices, grouped, on_indices, only_operand, operator
from kernelgauge.mutate.scope import Scope, field, operator_of, unwrapped

_FOR = ("for_statement",)
_LEAVES = re.compile(r"\{?\s*(return|continue|break)\b[^;]*;\s*\}?")


def _is_bounds_test(scope: Scope, node: Node) -> bool:
    node = unwrapped(node)
    if operator_of(node) in ("&&", "||"):
        return all(_is_bounds_test(scope, field(node, side)) for side in ("left", "right"))
    return comparing_indices(scope, node) and operator_of(node) not in ("==", "!=")


def _drop_guard(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    condition = unwrapped(field(node, "condition"))
    if _is_bounds_test(scope, condition):
        leaves = _LEAVES.fullmatch(scope.text(field(node, "consequence")))
        yield [syntax.replace(condition, "false" if leaves else "true")]


def _skip_first(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    declarator = field(field(node, "initializer"), "declarator")
    start, update = declarator.child_by_field_name("value"), field(node, "update")
    if start and operator_of(update) in ("++", "+="):
        step = "1" if operator_of(update) == "++" else grouped(scope, field(update, "right"))
        yield [syntax.replace(start, step if scope.text(start) == "0" else f"{scope.text(start)} + {step}")]


def _skip_last(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    condition = field(node, "condition")
    if operator_of(condition) in ("<", "<=") and comparing_indices(scope, condition):
        limit = field(condition, "right")
        yield [syntax.replace(limit, f"{grouped(scope, limit)} - 1")]


def _stop_halving_early(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    condition = field(node, "condition")
    limit = field(condition, "right")
    if operator_of(field(node, "update")) in (">>=", "/=") and scope.text(limit).isdigit():
        yield [syntax.replace(limit, str(max(1, 2 * int(scope.text(limit)))))]


def _round_down(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    """`(n + d - 1) / d` and `(n + 255) / 256` become `n / d`."""
    dividend, divisor = unwrapped(field(node, "left")), scope.text(unwrapped(field(node, "right")))
    if operator_of(node) != "/" or not on_indices(scope, node):
        return
    if operator_of(dividend) == "-" and scope.text(field(dividend, "right")) == "1":
        dividend, added = unwrapped(field(dividend, "left")), divisor
    else:
        added = str(int(divisor) - 1) if divisor.isdigit() else f"{divisor} - 1"
    if operator_of(dividend) == "+" and scope.text(unwrapped(field(dividend, "right"))) == added:
        yield [syntax.replace(field(node, "left"), grouped(scope, field(dividend, "left")))]


def _one_block_fewer(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    grid = node.named_children[0] if node.named_children else node
    variable = scope.variable(grid)
    is_dim3 = "dim3" in scope.text(grid) or re.search(
        rf"dim3\b[^;]*\b{re.escape(scope.text(grid))}\b", scope.text(scope.function.body)
    )
    if not is_dim3:
        yield [syntax.replace(grid, f"{grouped(scope, grid)} - 1")]
    elif variable:
        name = scope.text(grid)
        yield [syntax.replace(grid, f"dim3({name}.x - 1, {name}.y, {name}.z)")]


_BRANCHES = ("if_statement", "conditional_expression")

RULES = [
    Rule("drop-guard", "a bounds guard is left out", _BRANCHES, _drop_guard),
    Rule(
        "drop-half-of-guard",
        "one of a guard's conditions is left out",
        BINARY,
        only_operand(("&&", "||"), ("left", "right"), _is_bounds_test),
    ),
    Rule(
        "guard-and-to-or",
        "a guard's && and || are confused",
        BINARY,
        operator({"&&": "||", "||": "&&"}, _is_bounds_test),
    ),
    Rule("less-to-less-equal", "i < n becomes i <= n", BINARY, operator({"<": "<="}, comparing_indices)),
    Rule("less-equal-to-less", "i <= n becomes i < n", BINARY, operator({"<=": "<"}, comparing_indices)),
    Rule("greater-equal-to-greater", "i >= n becomes i > n", BINARY, operator({">=": ">"}, comparing_indices)),
    Rule("skip-first-trip", "a loop starts one step late", _FOR, _skip_first),
    Rule("skip-last-element", "a loop ends one element early", _FOR, _skip_last),
    Rule("skip-last-halving", "a tree reduction ends one level early", _FOR, _stop_halving_early),
    Rule("floor-tile-count", "a count of tiles is rounded down", BINARY, _round_down),
    Rule("floor-grid-size", "the grid's size is rounded down", BINARY, _round_down, "launch"),
    Rule("skip-last-block", "the grid is one block short", ("kernel_call_syntax",), _one_block_fewer, "launch"),
]
