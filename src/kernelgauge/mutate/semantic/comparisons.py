"""Comparisons of values: thresholds, ties and NaNs."""

from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import operator, removed
from kernelgauge.mutate.flow import assignments_in, condition_of, identifiers
from kernelgauge.mutate.idioms import ABS, CUT_OFF, both, comparing_floats, is_constant, on_floats, on_indices, unless
from kernelgauge.mutate.pattern import same
from kernelgauge.mutate.rule import ASSIGNMENT, BINARY, BRANCH, IF, NAME, STATEMENT, Rule, rewrite
from kernelgauge.mutate.scope import Scope, field, number, operator_of

_FLIPPED = {"<": ">", ">": "<", "<=": ">=", ">=": "<="}
_OTHER_TIE = {"<": "<=", ">": ">=", "<=": "<", ">=": ">"}


def _one_branch(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    condition = condition_of(node)
    if comparing_floats(scope, condition):
        yield from ([syntax.replace(condition, truth)] for truth in ("true", "false"))


def _tie_can_matter(scope: Scope, node: Node) -> bool:
    """Not where the pieces meet, as in `x > 0 ? x : x * slope`, nor in a running maximum that keeps no position."""
    if not comparing_floats(scope, node):
        return False
    wrappers = ("parenthesized_expression", "condition_clause")
    branch = next((each for each in syntax.ancestors(node) if each.type not in wrappers), node)
    if branch.type != "conditional_expression":
        updates = assignments_in(branch) if branch.type in IF else []
        return not updates or not all(on_floats(scope, each) for each in updates)
    value, threshold = field(node, "left"), number(scope.text(field(node, "right")))
    pieces = [field(branch, "consequence"), field(branch, "alternative")]
    levels = {number(scope.text(each)) for each in pieces} - {None, threshold}
    jumps = bool(levels) and any(same(value, each) for each in pieces)  # as `x > 2 ? x : 0` does
    return jumps or not any(identifiers(value) & identifiers(each) for each in pieces)


def _shift_threshold(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    threshold = field(node, "right")
    if operator_of(node) in _FLIPPED and comparing_floats(scope, node) and is_constant(scope, threshold):
        value = number(scope.text(threshold))
        if value is None or abs(value) < CUT_OFF:
            yield [syntax.replace(threshold, f"{scope.text(threshold)} + 0.5f")]


def _tests_values(scope: Scope, node: Node) -> bool:
    return any(each.type in NAME and on_floats(scope, each) for each in syntax.walk(node))


def _is_index(scope: Scope, node: Node) -> bool:
    return on_indices(scope, node) and not is_constant(scope, node)


def _is_data(scope: Scope, node: Node) -> bool:
    return on_floats(scope, node) and not is_constant(scope, node) and not ABS(scope, field(node, "function"))


def _keeps_position(scope: Scope, node: Node) -> bool:
    branch = syntax.enclosing(node, IF)
    if node.type not in ASSIGNMENT or branch is None or operator_of(node) != "=":
        return False
    kinds = {scope.kind(field(each, "left")) for each in assignments_in(field(branch, "consequence"))}
    return kinds == {"int", "float"} and any(on_floats(scope, each) for each in syntax.walk(condition_of(branch)))


RULES = [
    Rule(
        "flip-comparison", "a comparison of values points the other way", BINARY, operator(_FLIPPED, comparing_floats)
    ),
    Rule("break-ties-otherwise", "equal values take the other branch", BINARY, operator(_OTHER_TIE, _tie_can_matter)),
    Rule("one-branch-only", "a piecewise function keeps one piece", BRANCH, _one_branch),
    Rule("shift-threshold", "a piecewise function changes pieces half a unit late", BINARY, _shift_threshold),
    rewrite(
        "compare-magnitudes",
        "values are compared by size, whatever their signs",
        {"$a > $b": "fabsf($a) > fabsf($b)", "$a < $b": "fabsf($a) < fabsf($b)"},
        a=_is_data,
        b=_is_data,
    ).at_most(2),
    rewrite(
        "later-index-wins",
        "of equal values, the later one's index is kept",
        {"$tie && $i < $j": "$tie && $i > $j"},
        tie=_tests_values,
        i=_is_index,
        j=_is_index,
    ),
    rewrite(
        "drop-tie-break",
        "equal values are not told apart by their indices",
        {"$better || ($tie && $i < $j)": "$better"},
        tie=_tests_values,
        i=_is_index,
        j=_is_index,
    ),
    Rule(
        "stale-best-index",
        "a new best value is kept without its index",
        STATEMENT,
        removed(both(_keeps_position, unless(on_floats))),
    ),
    Rule(
        "stale-best-value",
        "a new best index is kept without its value",
        STATEMENT,
        removed(both(_keeps_position, on_floats)),
    ),
    rewrite("ignore-nan", "a NaN is not passed on", {"isnan($x)": "false", "$x != $x": "false"}).at_most(1),
]
