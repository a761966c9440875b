"""Formulas and constants that are close to the right ones, or right only for modest values."""

import math
from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import only_operand, renamed_call
from kernelgauge.mutate.idioms import CUT_OFF, ERF, EXP, TANH
from kernelgauge.mutate.rule import BINARY, CALL, FUNCTION, NAME, NUMBER, Rule, rewrite
from kernelgauge.mutate.scope import Scope, arguments_of, callee_of, field, float_literal, operator_of, unwrapped

_ROOTS_AND_LOGS = {"sqrt", "sqrtf", "rsqrt", "rsqrtf", "log", "logf"}
_FAST = {"expf": "__expf", "logf": "__logf", "powf": "__powf", "sinf": "__sinf", "cosf": "__cosf"}
_LARGEST_EPSILON = 1e-3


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


def _adds_epsilon(scope: Scope, node: Node) -> bool:
    """An epsilon is a tiny literal, or a setting that is added under a root or a logarithm."""
    added = field(node, "right")
    variable = scope.variable(added)
    under_root = node.parent and node.parent.parent and callee_of(node.parent.parent) in _ROOTS_AND_LOGS
    is_float_setting = (
        (variable.kind, variable.form) == ("float", "value") and (variable.parameter or variable.is_fixed)
        if variable
        else added.type in NAME
    )
    is_tiny = 0 < (float_literal(added) or 0) <= _LARGEST_EPSILON
    return operator_of(node) == "+" and (is_tiny or bool(under_root and is_float_setting))


def _wrong_epsilon(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    if _adds_epsilon(scope, node):
        yield [syntax.replace(field(node, "right"), f"0.1f * {scope.text(field(node, 'right'))}")]


def _nudge_constant(scope: Scope, node: Node) -> Iterator[str]:
    value = float_literal(node)
    if value and _LARGEST_EPSILON < abs(value) < (CUT_OFF if scope.compares(node.parent or node) else 1e9):
        yield _literal(scope, node, float(f"{value * 1.001:.9g}"))


def _shorten_constant(scope: Scope, node: Node) -> Iterator[str]:
    value = float_literal(node)
    if value and math.isfinite(value) and abs(value) < 1e9 and float(f"{value:.3g}") != value:
        yield _literal(scope, node, float(f"{value:.3g}"))


def _literal(scope: Scope, node: Node, value: float) -> str:
    return f"{value!r}{'f' * scope.text(node).lower().endswith('f')}"


# Both approximate erf(u), where GELU has u = x / sqrt(2).
_TANH_FOR_ERF = "tanhf(1.12837917f * $u * (1.0f + 0.08943f * $u * $u))"
_SIGMOID_FOR_ERF = "2.0f / (1.0f + expf(-2.407f * $u)) - 1.0f"
_ONE_NEWTON_STEP = "0.5f * {0} * (3.0f - $x * {0} * {0})".format(
    "__int_as_float(0x5f3759df - (__float_as_int($x) >> 1))"
)

RULES = [
    Rule("drop-max-subtraction", "exp(x - max) becomes exp(x)", FUNCTION, _drop_max_subtraction),
    rewrite(
        "overflowing-sigmoid",
        "a sigmoid becomes exp(x) / (1 + exp(x))",
        {"$a / (1 + $f(-$x))": "$a * $f($x) / (1.0f + $f($x))"},
        f=EXP,
    ).at_most(1),
    rewrite(
        "overflowing-tanh",
        "tanh becomes (exp(2x) - 1) / (exp(2x) + 1)",
        {"$f($x)": "(expf(2.0f * $x) - 1.0f) / (expf(2.0f * $x) + 1.0f)"},
        f=TANH,
    ).at_most(1),
    rewrite("tanh-gelu", "GELU becomes its approximation by tanh", {"$f($u)": _TANH_FOR_ERF}, f=ERF).at_most(1),
    rewrite("sigmoid-gelu", "GELU becomes x * sigmoid(1.702 x)", {"$f($u)": _SIGMOID_FOR_ERF}, f=ERF).at_most(1),
    rewrite(
        "bit-trick-root", "rsqrt becomes a guess from the bits and one Newton step", {"rsqrtf($x)": _ONE_NEWTON_STEP}
    ).at_most(1),
    Rule("drop-epsilon", "a stabilising epsilon is left out", BINARY, only_operand(("+",), ("left",), _adds_epsilon)),
    Rule("wrong-epsilon", "an epsilon is ten times too small", BINARY, _wrong_epsilon),
    Rule("nudge-constant", "a constant is off by a thousandth", NUMBER, _nudge_constant),
    Rule("shorten-constant", "a constant keeps three digits", NUMBER, _shorten_constant),
    Rule("fast-intrinsic", "a function becomes its fast approximation", CALL, renamed_call(_FAST)).at_most(1),
]
