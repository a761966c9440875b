"""Tests of bounds."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import beside, only_operand, operator, renamed_call
from kernelgauge.mutate.flow import condition_of, counted, expression_of
from kernelgauge.mutate.idioms import (
    MIN_OR_MAX,
    comparing_indices,
    index_of,
    is_bounds_test,
    is_compared,
    is_literal,
    is_position,
    is_register,
    is_shared,
    named,
    on_indices,
    unless,
    varies,
)
from kernelgauge.mutate.rule import BINARY, BRANCH, CALL, FOR, IF, STATEMENT, SUBSCRIPT, Change, Rule, Test, rewrite
from kernelgauge.mutate.scope import Scope, callee_of, field, operator_of, unwrapped

_LEAVES = re.compile(r"\{?\s*(return|continue|break)\b[^;]*;\s*\}?")


def _drop_guard(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    condition = condition_of(node)
    if is_bounds_test(scope, condition):
        leaves = _LEAVES.fullmatch(scope.text(field(node, "consequence")))
        yield [syntax.replace(condition, "false" if leaves else "true")]


def _is_guard(scope: Scope, node: Node) -> bool:
    """A comparison of a position, other than a loop's."""
    holder = next(each for each in syntax.ancestors(node) if each.type not in BINARY)
    return comparing_indices(scope, node) and holder.type not in FOR and varies(scope, field(node, "left"))


def _wrong_limit(when: Test) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[list[Edit]]:
        limit = field(node, "right")
        if (
            operator_of(node) in ("<", ">=")
            and when(scope, node)
            and (other := beside(scope.sizes(), scope.text(limit)))
        ):
            yield [syntax.replace(limit, other)]

    return change


def _ends_loop(scope: Scope, node: Node) -> bool:
    return node.parent is not None and node.parent.type in FOR and comparing_indices(scope, node)


def _drop_fill(scope: Scope, node: Node) -> Iterator[str]:
    """What lies past the edge of a tile keeps whatever it held."""
    update = expression_of(node)
    target, value = field(update, "left"), unwrapped(field(update, "right"))
    if operator_of(update) == "=" and is_shared(scope, target):
        if value.type == "conditional_expression" and is_literal(scope, field(value, "alternative")):
            kept = f"{scope.text(target)} = {scope.text(field(value, 'consequence'))};"
            yield f"{{ if ({scope.text(condition_of(value))}) {kept} }}"
        elif is_literal(scope, value) and syntax.enclosing(node, ["else_clause"]):
            yield ";"


def _skips_lower_edge(scope: Scope, node: Node) -> bool:
    """A `continue` that passes over early trips, after which there is still work."""
    branch = syntax.enclosing(node, IF)
    return branch is not None and bool(re.search(r"< *0\b|%", scope.text(condition_of(branch))))


def _can_overrun(scope: Scope, node: Node) -> bool:
    """One more trip does nothing in a scan's doubling loop, and has no meaning past the end of a thread's own array."""
    loop = counted(node.parent) if node.parent else None
    if loop is None:
        return comparing_indices(scope, node)
    own = (each for each in syntax.walk(loop.body) if each.type in SUBSCRIPT and is_register(scope, each))
    walks_own = any(scope.text(index_of(each)) == loop.counter for each in own)
    return comparing_indices(scope, node) and loop.update not in ("<<=", "*=") and not walks_own


def _is_last_index(scope: Scope, node: Node) -> bool:
    """Not the - 1 of a count that is rounded up, nor of a clamp that merely keeps an unused load in bounds."""
    is_other = any(operator_of(each) == "/" or callee_of(each) == "min" for each in syntax.ancestors(node))
    return on_indices(scope, node) and not is_compared(scope, node) and not is_other


def _has_no_fallback(scope: Scope, node: Node) -> bool:
    """A vector that fails `i + 4 <= n` goes to the scalar tail, which gets it right too."""
    is_vector_guard = "float4" in scope.code and scope.text(field(field(node, "left"), "right")) == "4"
    return comparing_indices(scope, node) and not is_vector_guard


def _is_edge(scope: Scope, node: Node) -> bool:
    """Not the last index, to which a spare thread's load is clamped."""
    return not varies(scope, node) and not scope.text(node).endswith("- 1")


RULES = [
    Rule("drop-guard", "a bounds guard is left out", BRANCH, _drop_guard),
    Rule(
        "drop-half-of-guard",
        "one of a guard's conditions is left out",
        BINARY,
        only_operand(("&&", "||"), ("left", "right"), is_bounds_test),
    ),
    Rule(
        "guard-and-to-or",
        "a guard's && and || are confused",
        BINARY,
        operator({"&&": "||", "||": "&&"}, is_bounds_test),
    ),
    Rule("less-to-less-equal", "i < n becomes i <= n", BINARY, operator({"<": "<="}, _can_overrun)),
    Rule("less-equal-to-less", "i <= n becomes i < n", BINARY, operator({"<=": "<"}, _has_no_fallback)),
    Rule("greater-equal-to-greater", "i >= n becomes i > n", BINARY, operator({">=": ">"}, comparing_indices)),
    Rule("greater-to-greater-equal", "i > n becomes i >= n", BINARY, operator({">": ">="}, _is_guard)),
    rewrite(
        "guard-one-short",
        "a guard shuts out the last element",
        {"$i < $n": "$i < $n - 1", "$i >= $n": "$i >= $n - 1"},
        _is_guard,
        n=unless(named("0")),
    ).at_most(3),
    Rule("guard-wrong-size", "a guard tests against a neighbouring size", BINARY, _wrong_limit(_is_guard)).at_most(2),
    Rule("loop-wrong-size", "a loop runs to a neighbouring size", BINARY, _wrong_limit(_ends_loop)).at_most(2),
    Rule("drop-edge-fill", "the part of a tile past the edge is not filled", STATEMENT, _drop_fill),
    rewrite(
        "continue-to-break",
        "a loop stops at the first position that it should skip",
        {"continue;": "break;"},
        _skips_lower_edge,
    ),
    rewrite(
        "drop-index-clamp",
        "a range is not clipped at the edge",
        {"$f($i, $limit)": "$i", "$f($limit, $i)": "$i"},
        is_position,
        f=MIN_OR_MAX,
        i=varies,
        limit=_is_edge,
    ).at_most(3),
    Rule(
        "swap-index-clamp",
        "a range's min and max are confused",
        CALL,
        renamed_call({"min": "max", "max": "min"}, is_position),
    ).at_most(2),
    rewrite("drop-minus-one", "the last index n - 1 becomes n", {"$n - 1": "$n"}, _is_last_index).at_most(2),
]
