"""Sums that are rescaled on each trip: a softmax in one pass, or a state that decays."""

import ast
from collections.abc import Iterator

from kernelgauge.mutate.triton.rule import Rule, on_calls, text
from kernelgauge.mutate.triton.scope import Scope

_EXP = ("exp", "exp2")


def _name(node: ast.expr) -> ast.Name | None:
    """`m`, in `m[:, None]` too."""
    node = node.value if isinstance(node, ast.Subscript) else node
    return node if isinstance(node, ast.Name) else None


def _difference(call: ast.Call) -> tuple[ast.expr, ast.Name] | None:
    """The two sides of `exp(a - b)`, or of `exp2((a - b) * c)`."""
    match call.args:
        case [ast.BinOp(left, ast.Sub(), right)] | [ast.BinOp(ast.BinOp(left, ast.Sub(), right), ast.Mult())]:
            return (_name(left) or left, shift) if (shift := _name(right)) else None
    return None


def _carries(scope: Scope, new: ast.Name) -> dict[str, ast.Assign]:
    """Each later `old = new` in a loop, by the old name."""
    assignments = (each for each in scope.nodes if isinstance(each, ast.Assign) and each.lineno >= new.lineno)
    return {
        text(each.targets[0]): each for each in assignments if text(each.value) == text(new) and scope.in_loop(each)
    }


def _carry_of(scope: Scope, call: ast.Call) -> ast.Assign | None:
    """The `old = new` that makes `exp(old - new)` a correction."""
    sides = _difference(call)
    return _carries(scope, sides[1]).get(text(sides[0])) if sides else None


def _correction_dropped(scope: Scope, call: ast.Call) -> Iterator[str]:
    if _carry_of(scope, call):
        yield f"{scope.tl}.zeros_like({text(call)}) + 1"


def _stale_maximum(scope: Scope, call: ast.Call) -> Iterator[dict[ast.expr, str]]:
    if (sides := _difference(call)) and not _carry_of(scope, call):
        for old in list(_carries(scope, sides[1]))[:1]:
            yield {sides[1]: old}


def _not_carried(scope: Scope, node: ast.Assign) -> Iterator[str]:
    if isinstance(node.value, ast.Name) and any(_carry_of(scope, each) is node for each in scope.calls(*_EXP)):
        yield "pass"


def _is_exponential(scope: Scope, node: ast.AST) -> bool:
    made = scope.origin(node)
    choices = made.args[1:] if isinstance(made, ast.Call) and scope.called(made) == "where" else [made]
    return any(scope.called(each) in _EXP for each in choices)


def rescaled_sum(scope: Scope, node: ast.BinOp) -> tuple[str, str, str] | None:
    """The three parts of `total = total * factor + term`, in a loop."""
    match scope.file.parents[node], node:
        case ast.Assign([target]), ast.BinOp(ast.BinOp(left, ast.Mult(), right), ast.Add(), term):
            for total, factor in ((left, right), (right, left)):
                if text(total) == text(target) and scope.in_loop(node) and scope.is_float(factor):
                    return text(total), text(factor), text(term)
    return None


def _rescaled_late(scope: Scope, node: ast.BinOp) -> Iterator[str]:
    if parts := rescaled_sum(scope, node):
        yield "({0} + {2}) * {1}".format(*parts)


def _rescale_dropped(scope: Scope, node: ast.AugAssign | ast.BinOp) -> Iterator[str]:
    """`triton-factor-dropped` has `total * factor`."""
    parent = scope.file.parents[node]
    if isinstance(node, ast.AugAssign):
        if isinstance(node.op, ast.Mult) and scope.in_loop(node) and _is_exponential(scope, node.value):
            yield "pass"
    elif isinstance(parent, ast.BinOp) and parent.left is node and (parts := rescaled_sum(scope, parent)):
        yield from (total for total in parts[:1] if total == text(node.right))


RULES = [
    on_calls(
        "triton-correction-dropped", "nothing is rescaled when a running maximum grows", _EXP, _correction_dropped
    ).at_most(3),
    on_calls(
        "triton-maximum-stale", "a score is shifted by the maximum of the trip before", _EXP, _stale_maximum
    ).at_most(2),
    Rule(
        "triton-maximum-not-carried",
        "a loop doesn't hand its maximum on to the next trip",
        ast.Assign,
        _not_carried,
        limit=2,
    ),
    Rule(
        "triton-rescale-dropped",
        "one sum is not rescaled, or a state doesn't decay",
        (ast.AugAssign, ast.BinOp),
        _rescale_dropped,
        limit=3,
    ),
    Rule("triton-rescaled-late", "a sum is rescaled after its new term is added", ast.BinOp, _rescaled_late, limit=3),
]
