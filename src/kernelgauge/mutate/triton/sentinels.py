"""Values that stand for nothing: a score of -inf, a label of -100, a page or an index of -1."""

import ast
from collections.abc import Iterator

from kernelgauge.mutate.triton.rule import Rule, number, on_calls, rewritten, text
from kernelgauge.mutate.triton.scope import Scope, argument

_AS_GOOD_AS_INFINITE = 1e9


def _is_lowest(scope: Scope, node: ast.AST) -> bool:
    return (number(scope.origin(node)) or 0) <= -_AS_GOOD_AS_INFINITE and not scope.varies(node)


def _masked_as_zero(scope: Scope, call: ast.Call) -> Iterator[str]:
    if len(call.args) == 3:
        yield from (rewritten(call, (place, "", "0.0")) for place in (1, 2) if _is_lowest(scope, call.args[place]))


def _infinity_unguarded(scope: Scope, node: ast.Compare) -> Iterator[str]:
    """A comparison that always holds, or never does, and has the same shape."""
    if isinstance(node.ops[0], (ast.Eq, ast.NotEq, ast.Gt)) and _is_lowest(scope, node.comparators[0]):
        yield f"{text(node.left)} {'<' if isinstance(node.ops[0], ast.Eq) else '>='} float('-inf')"


def _ignored(scope: Scope, node: ast.Compare) -> Iterator[str]:
    if scope.called(loaded := scope.origin(node.left)) != "load":
        return
    test, sentinel = type(node.ops[0]), node.comparators[0]
    value = number(sentinel)
    is_named = test in (ast.Eq, ast.NotEq) and (ast.unparse(sentinel) in scope.parameters or value in (-1, -100))
    is_negative = test in (ast.Lt, ast.GtE) and value == 0 and loaded in scope.addresses
    if (is_named or is_negative) and not isinstance(value, float):
        yield f"{text(node.left)} {'!=' if test in (ast.Eq, ast.Lt) else '=='} {text(node.left)}"


def _as_zero(scope: Scope, node: ast.UnaryOp) -> Iterator[str]:
    if isinstance(value := number(node), int) and value in (-1, -100):
        stored = [argument(call, 1, "value") for call in scope.calls("store")]
        choices = [scope.origin(each) for each in stored if each]
        stored += [
            arm for each in choices if isinstance(each, ast.Call) and scope.called(each) == "where" for arm in each.args
        ]
        if node in stored:
            yield "0"


RULES = [
    on_calls("triton-masked-score-zero", "a masked score is 0, not -inf", ["where"], _masked_as_zero).at_most(3),
    Rule(
        "triton-infinity-unguarded",
        "a row that is all -inf is not told apart, and gives NaN",
        ast.Compare,
        _infinity_unguarded,
        limit=3,
    ),
    Rule(
        "triton-sentinel-ignored",
        "a label of -100 or an index of -1 is taken as a real one",
        ast.Compare,
        _ignored,
        limit=3,
    ),
    Rule("triton-sentinel-zero", "an empty place is marked with 0, not -1", ast.UnaryOp, _as_zero, limit=2),
]
