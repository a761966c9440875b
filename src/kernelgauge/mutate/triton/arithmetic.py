"""The wrong operator or operand, on floats."""

import ast
from collections.abc import Iterator

from kernelgauge.mutate.triton.rule import Rule, accumulation, number, text
from kernelgauge.mutate.triton.scope import Scope

_LIMIT = 6


def _binary(id: str, summary: str, forms: dict[type[ast.operator], str]) -> Rule:
    def change(scope: Scope, node: ast.BinOp) -> Iterator[str]:
        neutral = 0 if isinstance(node.op, (ast.Add, ast.Sub)) else 1
        if type(node.op) in forms and scope.is_float(node) and number(node.right) != neutral:
            yield forms[type(node.op)].format(a=text(node.left), b=text(node.right))

    return Rule(id, summary, ast.BinOp, change, limit=_LIMIT)


def _overwritten(scope: Scope, node: ast.stmt) -> Iterator[str]:
    if (found := accumulation(scope, node)) and scope.is_float(node):
        name, term = found
        yield f"{name} = {name} * 0 + {term}"  # a loop's variable must keep its type and shape


def _negation(scope: Scope, node: ast.UnaryOp) -> Iterator[str]:
    if isinstance(node.op, ast.USub) and number(node) is None and scope.is_float(node):
        yield text(node.operand)


def _count(scope: Scope, node: ast.BinOp) -> Iterator[str]:
    is_sum = any(
        scope.called(each) in ("sum", ".sum") or accumulation(scope, each) for each in scope.sources([node.left])
    )
    if isinstance(node.op, ast.Div) and is_sum and not scope.is_float(node.right):
        yield f"{text(node.left)} / ({text(node.right)} - 1)"


RULES = [
    _binary("triton-add-to-subtract", "a + b becomes a - b", {ast.Add: "{a} - {b}"}),
    _binary("triton-subtract-to-add", "a - b becomes a + b", {ast.Sub: "{a} + {b}"}),
    _binary("triton-multiply-to-add", "a * b becomes a + b", {ast.Mult: "{a} + {b}"}),
    _binary("triton-divide-to-multiply", "a / b becomes a * b", {ast.Div: "{a} * {b}"}),
    _binary("triton-term-dropped", "a + b or a - b becomes a", {ast.Add: "{a}", ast.Sub: "{a}"}),
    _binary("triton-factor-dropped", "a * b or a / b becomes a", {ast.Mult: "{a}", ast.Div: "{a}"}),
    Rule("triton-negation-dropped", "-a becomes a", ast.UnaryOp, _negation),
    Rule("triton-sum-overwritten", "a loop's sum keeps only its last term", (ast.AugAssign, ast.Assign), _overwritten),
    Rule("triton-count-minus-one", "a sum is divided by one less than its count", ast.BinOp, _count),
]
