"""Fewer bits: accumulators, products, loads and constants."""

import ast
import math
from collections.abc import Iterator

from kernelgauge.mutate.triton.rule import Rule, accumulation, is_whole_literal, number, on_calls, rewritten, text
from kernelgauge.mutate.triton.scope import Scope, argument

_DIGITS = 3


def through(scope: Scope, value: str, dtype: str = "float16") -> str:
    return f"({value}).to({scope.tl}.{dtype}).to({scope.tl}.float32)"


def _accumulator(id: str, dtype: str) -> Rule:
    def change(scope: Scope, node: ast.stmt) -> Iterator[str]:
        if (found := accumulation(scope, node)) and scope.is_float(node):
            yield f"{found[0]} = {through(scope, ' + '.join(found), dtype)}"

    return Rule(id, f"a loop's sum is kept in {dtype}", (ast.AugAssign, ast.Assign), change)


def _result_in_half(scope: Scope, call: ast.Call) -> Iterator[str]:
    if scope.is_float(call):
        yield through(scope, text(call))


def _stored_in_half(scope: Scope, call: ast.Call) -> Iterator[str]:
    value = argument(call, 1, "value")
    if value and scope.is_float(value) and number(value) is None and "float16" not in ast.unparse(value):
        yield rewritten(call, (1, "value", through(scope, text(value))))


def _not_widened(scope: Scope, call: ast.Call) -> Iterator[str]:
    wide = call.args and ast.unparse(call.args[0]).endswith((".float32", ".float64"))
    if wide and isinstance(call.func, ast.Attribute) and scope.is_float(call.func.value):
        yield text(call.func.value)


def _tf32(scope: Scope, call: ast.Call) -> Iterator[str]:
    yield rewritten(call, (4, "allow_tf32", None), (3, "input_precision", "'tf32'"))


def _half_operands(scope: Scope, call: ast.Call) -> Iterator[str]:
    if len(call.args) >= 2:
        yield rewritten(call, *((i, "", f"{text(call.args[i])}.to({scope.tl}.float16)") for i in range(2)))


def _rounded(scope: Scope, node: ast.Constant) -> Iterator[str]:
    if isinstance(node.value, float) and not math.isclose(short := float(f"{node.value:.{_DIGITS}g}"), node.value):
        yield repr(short)


def _finite(scope: Scope, node: ast.expr) -> Iterator[str]:
    if is_whole_literal(scope, node) and math.isinf(value := number(node) or 0):
        yield repr(math.copysign(65504, value))


RULES = [
    _accumulator("triton-accumulator-half", "float16"),
    _accumulator("triton-accumulator-bfloat16", "bfloat16"),
    on_calls("triton-dot-tf32", "tl.dot asks for TF32", ["dot"], _tf32),
    on_calls("triton-dot-half", "tl.dot's operands are cast to float16", ["dot"], _half_operands),
    on_calls("triton-load-half", "a loaded value passes through float16", ["load"], _result_in_half),
    on_calls("triton-store-half", "a stored value passes through float16", ["store"], _stored_in_half),
    on_calls("triton-reduction-half", "a block's sum passes through float16", ["sum", "cumsum"], _result_in_half),
    on_calls("triton-not-widened", "a value is not cast up before it is used", [".to"], _not_widened),
    Rule("triton-constant-rounded", "a constant keeps three digits", ast.Constant, _rounded),
    Rule("triton-infinity-finite", "the largest float16 stands in for infinity", (ast.UnaryOp, ast.Call), _finite),
]
