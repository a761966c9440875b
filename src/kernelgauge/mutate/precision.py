"""Results that are nearly right."""

import math
from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.rule import (
    ASSIGNMENT,
    BINARY,
    CALL,
    SUBSCRIPT,
    Rule,
    is_read,
    on_floats,
    renamed_call,
    stored_value,
)
from kernelgauge.mutate.scope import Scope, arguments_of, callee_of, field, float_literal, operator_of, unwrapped

_THROUGH_HALF = "__half2float(__float2half({}))"
_ROOTS_AND_LOGS = {"sqrt", "sqrtf", "rsqrt", "rsqrtf", "log", "logf"}
_FAST = {"expf": "__expf", "logf": "__logf", "powf": "__powf", "sinf": "__sinf", "cosf": "__cosf"}
_LARGEST_EPSILON = 1e-3


def _half_load(scope: Scope, node: Node) -> Iterator[str]:
    variable = scope.variable(node)
    if variable and variable.is_global_floats and is_read(node):
        yield _THROUGH_HALF.format(scope.text(node))


def _half_accumulator(scope: Scope, node: Node) -> Iterator[str]:
    if operator_of(node) == "+=" and on_floats(scope, node):
        total, term = (scope.text(field(node, side)) for side in ("left", "right"))
        yield f"{total} = {_THROUGH_HALF.format(f'{total} + ({term})')}"


def _drop_max_subtraction(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    """From every exp that subtracts the same value, or the result would not even be nearly right."""
    groups: dict[str, list[Edit]] = {}
    for call in syntax.walk(node):
        if callee_of(call) in ("exp", "expf", "__expf") and arguments_of(call):
            argument = unwrapped(arguments_of(call)[0])
            if argument.type in BINARY and operator_of(argument) == "-":
                edit = syntax.replace(argument, scope.text(field(argument, "left")))
                groups.setdefault(scope.text(field(argument, "right")), []).append(edit)
    yield from groups.values()


def _drop_epsilon(scope: Scope, node: Node) -> Iterator[str]:
    """An epsilon is a tiny literal, or a setting that is added under a root or a logarithm."""
    added = field(node, "right")
    variable = scope.variable(added)
    under_root = node.parent and node.parent.parent and callee_of(node.parent.parent) in _ROOTS_AND_LOGS
    is_setting = variable and variable.parameter and (variable.kind, variable.form) == ("float", "value")
    if operator_of(node) == "+" and (
        0 < (float_literal(added) or 0) <= _LARGEST_EPSILON or (under_root and is_setting)
    ):
        yield scope.text(field(node, "left"))


def _nudge_constant(scope: Scope, node: Node) -> Iterator[str]:
    value = float_literal(node)
    if value and _LARGEST_EPSILON < abs(value) < 1e9:
        yield _literal(scope, node, float(f"{value * 1.001:.9g}"))


def _shorten_constant(scope: Scope, node: Node) -> Iterator[str]:
    value = float_literal(node)
    if value and math.isfinite(value) and abs(value) < 1e9 and float(f"{value:.3g}") != value:
        yield _literal(scope, node, float(f"{value:.3g}"))


def _literal(scope: Scope, node: Node, value: float) -> str:
    return f"{value!r}{'f' * scope.text(node).lower().endswith('f')}"


def _double_to_float(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    if scope.text(field(node, "type")) == "double":
        yield [syntax.replace(field(node, "type"), "float")]


_NUMBER = ("number_literal",)

RULES = [
    Rule("half-store", "a result passes through fp16 before it is stored", ASSIGNMENT, stored_value(_THROUGH_HALF)),
    Rule("half-load", "an input passes through fp16 as it is loaded", SUBSCRIPT, _half_load),
    Rule("half-accumulator", "a running sum is kept in fp16", ASSIGNMENT, _half_accumulator),
    Rule("double-to-float", "a double becomes a float", ("declaration",), _double_to_float),
    Rule("drop-max-subtraction", "exp(x - max) becomes exp(x)", ("function_definition",), _drop_max_subtraction),
    Rule("drop-epsilon", "a stabilising epsilon is left out", BINARY, _drop_epsilon),
    Rule("nudge-constant", "a constant is off by a thousandth", _NUMBER, _nudge_constant),
    Rule("shorten-constant", "a constant keeps three digits", _NUMBER, _shorten_constant),
    Rule("fast-intrinsic", "a function becomes its fast approximation", CALL, renamed_call(_FAST)),
]
