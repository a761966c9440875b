"""Sums, means, maxima and variances."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import removed, renamed_call
from kernelgauge.mutate.flow import loops_around, start_of_statement
from kernelgauge.mutate.idioms import MIN_OR_MAX, is_constant, named, on_floats, on_indices, unless
from kernelgauge.mutate.rule import (
    ASSIGNMENT,
    BINARY,
    CALL,
    DECLARATION,
    NAME,
    STATEMENT,
    Change,
    Rule,
    Test,
    anywhere,
    rewrite,
)
from kernelgauge.mutate.scope import Scope, callee_of, field, float_literal, operator_of

_MAX_TO_MIN = {"fmaxf": "fminf", "fmax": "fmin", "max": "min", "atomicMax": "atomicMin"}
_MIN_TO_MAX = {low: high for high, low in _MAX_TO_MIN.items()}
_EXTREME = re.compile(r"-?\(?(INFINITY|FLT_MAX|DBL_MAX|CUDART_INF_F|HUGE_VALF?|.*(infinity|lowest|::max)\(\))\)?")
_VALUE_HOLDERS = ("init_declarator", "conditional_expression", *ASSIGNMENT)


def _assigned_values(node: Node) -> list[Node]:
    names = {"init_declarator": ["value"], "conditional_expression": ["consequence", "alternative"]}
    values = (node.child_by_field_name(name) for name in names.get(node.type, ["right"]))
    return [value for value in values if value]


def _start_becomes(new: str, when: Test) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[list[Edit]]:
        yield from ([syntax.replace(value, new)] for value in _assigned_values(node) if when(scope, value))

    return change


def _is_extreme(scope: Scope, node: Node) -> bool:
    return bool(_EXTREME.fullmatch(scope.text(node))) or abs(float_literal(node) or 0) >= 1e9


def _is_lowest(scope: Scope, node: Node) -> bool:
    return _is_extreme(scope, node) and (scope.text(node).startswith("-") or "lowest" in scope.text(node))


def _is_one(scope: Scope, node: Node) -> bool:
    return float_literal(node) == 1


def _zero_to_one(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    for value in _assigned_values(node):
        holder = node.named_children[0] if node.type != "conditional_expression" else node
        if float_literal(value) == 0 or (scope.text(value) == "0" and scope.kind(holder) == "float"):
            yield [syntax.replace(value, "1.0f")]


def _is_count(scope: Scope, node: Node) -> bool:
    is_cast = node.type == "cast_expression" or callee_of(node) in ("static_cast", "float")
    return is_cast or scope.kind(node) == "int"


def _count_becomes(template: str, when: Test = anywhere) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[list[Edit]]:
        divisor = field(node, "right")
        if (
            operator_of(node) in ("/", "/=")
            and on_floats(scope, node)
            and _is_count(scope, divisor)
            and when(scope, node)
        ):
            yield [syntax.replace(divisor, template.format(scope.text(divisor)))]

    return change


def _shares_out_work(scope: Scope, node: Node) -> bool:
    return "__syncthreads" in scope.code or b"__shfl" in scope.unit.code


def _counts(scope: Scope, node: Node) -> bool:
    """A step of a counter that something is divided by."""
    step = re.fullmatch(r"\+\+(\w+)|(\w+)\+\+|(\w+) *\+= *1", scope.text(node))
    return bool(step and re.search(rf"/[^;]*\b{step[step.lastindex or 0]}\b", scope.code))


def _is_difference(scope: Scope, node: Node) -> bool:
    return node.type in NAME and operator_of(scope.definition(node)) == "-"


def _never_reset(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    """The declaration moves out of its loop, so that each trip starts from the last one's total."""
    declarator, loops = field(node, "declarator"), loops_around(node)
    name, start = scope.text(field(declarator, "declarator")), field(declarator, "value")
    if loops and node.parent == loops[0].body and len(node.children_by_field_name("declarator")) == 1:
        is_start = float_literal(start) == 0 or _is_extreme(scope, start)
        if is_start and re.search(
            rf"\b{re.escape(name)} *(\+=|= *\w+\({re.escape(name)}\b)", scope.text(loops[0].body)
        ):
            loop = loops[0].node
            opening = syntax.insert(start_of_statement(scope, loop), f" {{ {scope.text(node)} ")
            yield [opening, syntax.replace(node, ""), syntax.insert(loop.end_byte, " }")]


_RUNNING = ("$m = $f($m, $x)", "$m = $f($x, $m)")

RULES = [
    Rule("max-to-min", "a maximum becomes a minimum", CALL, renamed_call(_MAX_TO_MIN, on_floats)),
    Rule("min-to-max", "a minimum becomes a maximum", CALL, renamed_call(_MIN_TO_MAX, on_floats)),
    rewrite(
        "max-to-last",
        "a running maximum or minimum keeps the latest value",
        dict.fromkeys(_RUNNING, "$m = $x"),
        on_floats,
        f=MIN_OR_MAX,
        x=unless(is_constant),
    ).at_most(2),
    rewrite(
        "max-to-sum",
        "partial maxima are added, as partial sums would be",
        dict.fromkeys(_RUNNING, "$m += $x"),
        on_floats,
        f=MIN_OR_MAX,
        x=unless(is_constant),
    ).at_most(2),
    Rule(
        "identity-to-zero",
        "a maximum or minimum starts from 0, not infinity",
        _VALUE_HOLDERS,
        _start_becomes("0.0f", _is_extreme),
    ),
    Rule(
        "identity-to-finite",
        "a maximum starts from -100, or a mask uses it",
        _VALUE_HOLDERS,
        _start_becomes("-100.0f", _is_lowest),
    ).at_most(1),
    Rule("zero-to-one", "a sum starts from 1, or padding is 1", _VALUE_HOLDERS, _zero_to_one),
    Rule("one-to-zero", "a product starts from 0", _VALUE_HOLDERS, _start_becomes("0.0f", _is_one)),
    Rule("never-reset", "a total is not reset between trips of a loop", DECLARATION, _never_reset),
    Rule(
        "count-minus-one",
        "a mean divides by n - 1, as Bessel's correction does",
        BINARY + ASSIGNMENT,
        _count_becomes("({} - 1)"),
    ),
    Rule(
        "count-of-threads",
        "a mean divides by the number of threads",
        BINARY + ASSIGNMENT,
        _count_becomes("blockDim.x", _shares_out_work),
    ).at_most(2),
    Rule("drop-count", "an element is added and not counted", STATEMENT, removed(_counts)),
    rewrite("drop-bessel", "an unbiased variance divides by n", {"$a / ($n - 1)": "$a / $n"}, on_floats, n=on_indices),
    rewrite(
        "welford-stale-mean",
        "Welford's update uses the old mean twice",
        {"$s += $d * ($x - $mean)": "$s += $d * $d"},
        on_floats,
        d=_is_difference,
    ),
    rewrite(
        "epsilon-outside-root",
        "sqrt(v + eps) becomes sqrt(v) + eps",
        {"rsqrtf($v + $eps)": "1.0f / (sqrtf($v) + $eps)", "$f($v + $eps)": "$f($v) + $eps"},
        f=named("sqrtf?"),
        eps=is_constant,
    ),
]
