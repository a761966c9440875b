"""A kernel that computes a neighbouring function."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.rule import (
    ASSIGNMENT,
    BINARY,
    CALL,
    Change,
    Rule,
    comparing_floats,
    grouped,
    on_floats,
    operator,
    renamed_call,
)
from kernelgauge.mutate.scope import Scope, arguments_of, callee_of, field, float_literal, operator_of, unwrapped

_MAX_TO_MIN = {"fmaxf": "fminf", "fmax": "fmin", "max": "min", "atomicMax": "atomicMin"}
_MIN_TO_MAX = {low: high for high, low in _MAX_TO_MIN.items()}
_OTHER_BASE = {"expf": "exp2f", "exp": "exp2", "__expf": "exp2f", "logf": "log2f", "log": "log2", "__logf": "__log2f"}
_OTHER_ROOT = {"sqrtf": "rsqrtf", "rsqrtf": "sqrtf", "sqrt": "rsqrt", "rsqrt": "sqrt"}
_EXTREME = re.compile(r"-?\(?(INFINITY|FLT_MAX|DBL_MAX|CUDART_INF_F|HUGE_VALF?|.*(infinity|lowest|::max)\(\))\)?")
_VALUE_HOLDERS = ("init_declarator", "conditional_expression", *ASSIGNMENT)


def _assigned_values(node: Node) -> list[Node]:
    names = {"init_declarator": ["value"], "conditional_expression": ["consequence", "alternative"]}
    values = (node.child_by_field_name(name) for name in names.get(node.type, ["right"]))
    return [value for value in values if value]


def _identity_to_zero(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    for value in _assigned_values(node):
        if _EXTREME.fullmatch(scope.text(value)) or abs(float_literal(value) or 0) >= 1e9:
            yield [syntax.replace(value, "0.0f")]


def _zero_to_one(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    for value in _assigned_values(node):
        holder = node.named_children[0] if node.type != "conditional_expression" else node
        if float_literal(value) == 0 or (scope.text(value) == "0" and scope.kind(holder) == "float"):
            yield [syntax.replace(value, "1.0f")]


def _drop_clamp(scope: Scope, node: Node) -> Iterator[str]:
    """A clamp is a minimum or maximum against a constant or a setting, as ReLU is."""

    def is_limit(argument: Node) -> bool:
        variable = scope.variable(argument)
        return argument.type == "number_literal" or bool(variable and variable.parameter and variable.form == "value")

    arguments = arguments_of(node)
    if callee_of(node) in {*_MAX_TO_MIN, *_MIN_TO_MAX} and len(arguments) == 2 and on_floats(scope, node):
        kept = [each for each in arguments if not is_limit(each)]
        if len(kept) == 1:
            yield grouped(scope, kept[0])


def _dropped_call(*names: str) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[str]:
        if callee_of(node) in names and len(arguments_of(node)) == 1:
            yield grouped(scope, arguments_of(node)[0])

    return change


def _one_branch(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    condition = unwrapped(field(node, "condition"))
    if comparing_floats(scope, condition):
        yield from ([syntax.replace(condition, truth)] for truth in ("true", "false"))


def _count_minus_one(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    divisor = field(node, "right")
    is_cast = divisor.type == "cast_expression" or callee_of(divisor) in ("static_cast", "float")
    if operator_of(node) in ("/", "/=") and on_floats(scope, node) and (is_cast or scope.kind(divisor) == "int"):
        yield [syntax.replace(divisor, f"({scope.text(divisor)} - 1)")]


_FLIPPED = {"<": ">", ">": "<", "<=": ">=", ">=": "<="}
_OTHER_TIE = {"<": "<=", ">": ">=", "<=": "<", ">=": ">"}

RULES = [
    Rule("max-to-min", "a maximum becomes a minimum", CALL, renamed_call(_MAX_TO_MIN, on_floats)),
    Rule("min-to-max", "a minimum becomes a maximum", CALL, renamed_call(_MIN_TO_MAX, on_floats)),
    Rule("identity-to-zero", "a maximum or minimum starts from 0, not infinity", _VALUE_HOLDERS, _identity_to_zero),
    Rule("zero-to-one", "a sum starts from 1, or padding is 1", _VALUE_HOLDERS, _zero_to_one),
    Rule("drop-clamp", "a clamp or ReLU is left out", CALL, _drop_clamp),
    Rule("drop-abs", "an absolute value is left out", CALL, _dropped_call("fabsf", "fabs", "abs")),
    Rule("drop-root", "a square root is left out", CALL, _dropped_call("sqrtf", "sqrt")),
    Rule("invert-root", "sqrt and rsqrt are confused", CALL, renamed_call(_OTHER_ROOT)),
    Rule("wrong-base", "exp or log uses base 2", CALL, renamed_call(_OTHER_BASE)),
    Rule(
        "flip-comparison", "a comparison of values points the other way", BINARY, operator(_FLIPPED, comparing_floats)
    ),
    Rule("break-ties-otherwise", "equal values take the other branch", BINARY, operator(_OTHER_TIE, comparing_floats)),
    Rule(
        "one-branch-only",
        "a piecewise function keeps one piece",
        ("conditional_expression", "if_statement"),
        _one_branch,
    ),
    Rule("count-minus-one", "a mean divides by n - 1", BINARY + ASSIGNMENT, _count_minus_one),
]
