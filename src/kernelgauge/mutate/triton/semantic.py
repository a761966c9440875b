"""A kernel that computes something else: another reduction, function or formula."""

import ast
import math
from collections.abc import Iterator

from kernelgauge.mutate.triton.rule import Rule, is_whole_literal, number, on_calls, renaming, rewritten, text
from kernelgauge.mutate.triton.scope import Scope, argument

_OPPOSITES = {"max": "min", "maximum": "minimum", "argmax": "argmin", "atomic_max": "atomic_min"}
_ROOTS = ("sqrt", "rsqrt", "sqrt_rn")


def _other_axis(scope: Scope, call: ast.Call) -> Iterator[str]:
    axis = number(argument(call, 1, "axis"))
    inside = scope.sources(call.args[:1], through_loads=True)
    has_two_axes = any(isinstance(each, ast.Tuple) and len(each.elts) > 1 for each in inside)
    if axis is not None and has_two_axes:
        yield rewritten(call, (1, "axis", "0" if axis else "1"))


def _opposite(scope: Scope, call: ast.Call) -> Iterator[str]:
    if scope.is_float(call) and scope.file.full_name(call.func).startswith("triton."):
        opposites = _OPPOSITES | {low: high for high, low in _OPPOSITES.items()}
        yield rewritten(call, function=f"{scope.tl}.{opposites[scope.called(call)]}")


def _limit_dropped(scope: Scope, call: ast.Call) -> Iterator[str]:
    if len(call.args) == 2 and scope.is_float(call):
        yield from (text(each) for each in call.args if number(each) is None)


def _one_sided(scope: Scope, call: ast.Call) -> Iterator[str]:
    value, low, high = (argument(call, position, name) for position, name in enumerate(("x", "min", "max")))
    if value and low and high:
        yield f"{scope.tl}.maximum({text(value)}, {text(low)})"
        yield f"{scope.tl}.minimum({text(value)}, {text(high)})"


def _branches(scope: Scope, call: ast.Call) -> Iterator[str]:
    if len(call.args) == 3 and scope.is_float(call.args[0]):
        yield rewritten(call, (1, "x", text(call.args[2])), (2, "y", text(call.args[1])))


def _starts_at_zero(scope: Scope, node: ast.expr) -> Iterator[str]:
    parent = scope.file.parents[node]
    starts = isinstance(parent, ast.Assign) or scope.called(parent) == "full"
    if starts and is_whole_literal(scope, node) and math.isinf(number(node) or 0):
        yield "0.0"


def _unshifted(scope: Scope, call: ast.Call) -> Iterator[str]:
    """At the maximum itself, so that all its uses still agree."""
    exponents = scope.sources(scope.calls("exp", "exp2"))
    shifts = [each.right for each in exponents if isinstance(each, ast.BinOp) and isinstance(each.op, ast.Sub)]
    if call in scope.sources(shifts):
        yield f"{scope.tl}.zeros_like({text(call)})"


def _epsilon(scope: Scope, call: ast.Call) -> tuple[ast.expr, ast.expr] | None:
    match call.args:
        case [ast.BinOp(value, ast.Add(), epsilon)] if not scope.varies(epsilon):
            return value, epsilon
    return None


def _epsilon_dropped(scope: Scope, call: ast.Call) -> Iterator[str]:
    if found := _epsilon(scope, call):
        yield rewritten(call, (0, "x", text(found[0])))


def _epsilon_outside(scope: Scope, call: ast.Call) -> Iterator[str]:
    if found := _epsilon(scope, call):
        root = f"{scope.tl}.sqrt({text(found[0])}) + {text(found[1])}"
        yield f"1 / ({root})" if scope.called(call) == "rsqrt" else root


def _first_argument(scope: Scope, call: ast.Call) -> Iterator[str]:
    return map(text, call.args[:1])


def _exclusive(scope: Scope, call: ast.Call) -> Iterator[str]:
    return (f"{text(call)} - {each}" for each in _first_argument(scope, call))


RULES = [
    on_calls(
        "triton-reduction-axis",
        "a block is reduced along its other axis",
        ["sum", "max", "min", "argmax", "argmin", "cumsum"],
        _other_axis,
    ),
    renaming("triton-sum-to-max", "a block's sum becomes its maximum", {"sum": "max"}),
    on_calls(
        "triton-max-for-min",
        "a maximum and a minimum are mistaken for each other",
        [*_OPPOSITES, *_OPPOSITES.values()],
        _opposite,
    ),
    on_calls(
        "triton-maximum-dropped",
        "a maximum or a minimum of two keeps one operand",
        ["maximum", "minimum"],
        _limit_dropped,
    ),
    on_calls("triton-clamp-one-sided", "a clamp loses one of its limits", ["clamp"], _one_sided),
    on_calls("triton-where-swapped", "a choice between values goes the other way", ["where"], _branches),
    Rule(
        "triton-extreme-starts-at-zero",
        "a running maximum or minimum starts at 0",
        (ast.UnaryOp, ast.Call),
        _starts_at_zero,
    ),
    on_calls("triton-exp-unshifted", "exponentials are shifted by 0, not by the maximum", ["max"], _unshifted),
    on_calls("triton-epsilon-dropped", "a root loses its epsilon", _ROOTS, _epsilon_dropped),
    on_calls("triton-epsilon-outside", "epsilon is added after the root", _ROOTS, _epsilon_outside),
    on_calls(
        "triton-function-dropped",
        "abs, sqrt, tanh, erf or sigmoid is left out",
        ["abs", "sqrt", "tanh", "erf", "sigmoid"],
        _first_argument,
    ),
    renaming(
        "triton-other-base",
        "exp and log are mistaken for their forms in base 2",
        {"exp": "exp2", "exp2": "exp", "log": "log2", "log2": "log"},
    ),
    on_calls(
        "triton-any-of-ties",
        "argmax or argmin may return any of the tied indices",
        ["argmax", "argmin"],
        lambda _, call: [rewritten(call, (2, "tie_break_left", "False"))],
    ),
    on_calls("triton-scan-exclusive", "a running sum leaves out its own element", ["cumsum"], _exclusive),
]
