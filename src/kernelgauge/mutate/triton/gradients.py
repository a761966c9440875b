"""Backward formulas. A lost term or a wrong sign in one is arithmetic's."""

import ast
from collections.abc import Iterator

from kernelgauge.mutate.triton.rule import Rule, number, text
from kernelgauge.mutate.triton.scope import Scope


def _factors(node: ast.expr) -> list[ast.expr]:
    is_product = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)
    return [*_factors(node.left), *_factors(node.right)] if isinstance(node, ast.BinOp) and is_product else [node]


def _activation(scope: Scope, node: ast.AST) -> tuple[list[ast.expr], ast.expr] | None:
    """Each `y` of `1 - y` for a sigmoid, or of `1 - y * y` for a tanh; and the function's input."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub) and number(node.left) == 1:
        outputs = _factors(node.right)
        made = scope.origin(outputs[0])
        is_slope = (scope.called(made), len(outputs)) in (("sigmoid", 1), ("tanh", 2))
        if is_slope and isinstance(made, ast.Call) and made.args and len(set(map(text, outputs))) == 1:
            return outputs, made.args[0]
    return None


def _at_input(scope: Scope, node: ast.BinOp) -> Iterator[dict[ast.expr, str]]:
    if found := _activation(scope, node):
        yield dict.fromkeys(found[0], text(found[1]))


def _upstream_dropped(scope: Scope, node: ast.BinOp) -> Iterator[dict[ast.expr, str]]:
    """The first factor of a product that holds a slope. `triton-factor-dropped` has the later ones."""
    if isinstance(node.op, ast.Mult) and not isinstance(getattr(scope.file.parents[node], "op", None), ast.Mult):
        first, *rest = _factors(node)
        slopes = [found for each in rest for part in ast.walk(each) if (found := _activation(scope, part))]
        if slopes and scope.is_float(first) and scope.varies(first):
            own = scope.sources(slopes[0][0])
            if any(scope.called(each) == "load" and each not in own for each in scope.sources([first])):
                yield {first: "1.0"}


def _projections(scope: Scope, node: ast.BinOp) -> Iterator[tuple[ast.Call, ast.expr]]:
    """Each `sum(g * y)` that is taken from `g`, as in the gradient of a softmax or a norm; and its `y`."""
    if isinstance(node.op, ast.Sub):
        inside = scope.sources([node.right])
        for call in (each for each in scope.calls("sum") if each in inside and each.args):
            others = [each for each in _factors(call.args[0]) if text(each) != text(node.left)]
            if len(others) == 1 and len(_factors(call.args[0])) == 2:
                yield call, others[0]


def _diagonal_only(scope: Scope, node: ast.BinOp) -> Iterator[dict[ast.expr, str]]:
    """Only in a kernel of rows, where the block can stand wherever its sum stood."""
    for call, _ in _projections(scope, node):
        is_summed_on = isinstance(scope.file.parents[call], ast.AugAssign)
        if not is_summed_on and not any(isinstance(each, ast.Slice) for each in scope.nodes):
            yield {call: text(call.args[0])}


def _swapped(scope: Scope, node: ast.BinOp) -> Iterator[str]:
    match node:
        case ast.BinOp(y, ast.Mult(), ast.BinOp(g, ast.Sub(), total) as inner):
            if any(text(other) == text(y) for _, other in _projections(scope, inner)):
                yield f"{text(g)} * ({text(y)} - {text(total)})"


RULES = [
    Rule(
        "triton-derivative-at-input",
        "the slope of a tanh or a sigmoid uses its input for its output",
        ast.BinOp,
        _at_input,
        limit=2,
    ),
    Rule(
        "triton-upstream-gradient-dropped",
        "a slope is not multiplied by the incoming gradient",
        ast.BinOp,
        _upstream_dropped,
        limit=2,
    ),
    Rule(
        "triton-jacobian-diagonal",
        "the gradient of a softmax or a norm ignores the rest of its row",
        ast.BinOp,
        _diagonal_only,
        limit=2,
    ),
    Rule("triton-gradient-for-output", "y * (dy - sum) becomes dy * (y - sum)", ast.BinOp, _swapped, limit=2),
]
