"""Scales, zero points, and the range of a code."""

import ast
from collections.abc import Iterator

from kernelgauge.mutate.semantic.quantisation import WRONG_LIMITS
from kernelgauge.mutate.triton.packing import is_nibble
from kernelgauge.mutate.triton.rounding import ROUNDINGS
from kernelgauge.mutate.triton.rule import Rule, number, on_calls, rewritten, text
from kernelgauge.mutate.triton.scope import CASTS, Scope, argument

_OTHER_FP8 = {"float8e4nv": "float8e5", "float8e5": "float8e4nv"}


def _less_zero_point(scope: Scope, node: ast.AST) -> tuple[str, str] | None:
    match node:
        case ast.BinOp(code, ast.Sub(), zero) if any(is_nibble(scope, each) for each in scope.sources([code])):
            return text(code), text(zero)
    return None


def _zero_point_after_scale(scope: Scope, node: ast.BinOp) -> Iterator[str]:
    for shifted, scale in ((node.left, node.right), (node.right, node.left)) if isinstance(node.op, ast.Mult) else ():
        if found := _less_zero_point(scope, shifted):
            yield f"{found[0]} * {text(scale)} - {found[1]}"


def _zero_point_off(scope: Scope, node: ast.BinOp) -> Iterator[str]:
    if _less_zero_point(scope, node):
        yield f"{text(node)} - 1"


def _late_group(scope: Scope, node: ast.BinOp) -> Iterator[str]:
    """A quotient that picks a scale or a zero point, and not the codes themselves, nor a program's tile."""
    if isinstance(node.op, ast.FloorDiv) and node in scope.addresses and scope.varies(node.left):
        codes = scope.sources((each for each in scope.nodes if is_nibble(scope, each)), through_loads=True)
        moves = scope.in_loop(node) or any(scope.called(each) == "arange" for each in scope.sources([node.left]))
        if codes and moves and node not in codes:
            yield f"{scope.tl}.maximum({text(node.left)} - 1, 0) // {text(node.right)}"


def _wrong_limit(scope: Scope, node: ast.Constant) -> Iterator[str]:
    limit = number(node) or 0
    is_limit = isinstance(limit, float) or (limit > 15 and scope.is_float(scope.file.parents[node]))
    if limit in WRONG_LIMITS and is_limit and not isinstance(getattr(scope.file.parents[node], "op", None), ast.BitAnd):
        narrows = any(getattr(each, "attr", "") in ("int8", "uint8", *_OTHER_FP8) for each in scope.nodes)
        if narrows or limit == 448 or scope.calls(*ROUNDINGS):
            yield repr(type(limit)(WRONG_LIMITS[int(limit)]))


def _other_fp8(scope: Scope, call: ast.Call) -> Iterator[str]:
    """A converted value goes on to the right type, which its store or its product needs."""
    match argument(call, 0, "dtype"), call.func:
        case ast.Attribute(attr=name), ast.Attribute(value=value) if name in _OTHER_FP8:
            other = f"{scope.tl}.{_OTHER_FP8[name]}"
            if argument(call, 2, "bitcast"):
                yield rewritten(call, (0, "dtype", other))
            else:
                yield rewritten(call, function=f"{text(value)}.to({other}).to({scope.tl}.float32).to")


RULES = [
    Rule(
        "triton-zero-point-after-scale",
        "(q - zero) * scale becomes q * scale - zero",
        ast.BinOp,
        _zero_point_after_scale,
        limit=2,
    ),
    Rule("triton-zero-point-off-by-one", "a zero point is one too large", ast.BinOp, _zero_point_off, limit=2),
    Rule(
        "triton-group-late",
        "a group's first element gets the scale of the group before",
        ast.BinOp,
        _late_group,
        limit=2,
    ),
    Rule("triton-code-limit", "the largest code is 128 for 127, or 240 for 448", ast.Constant, _wrong_limit, limit=3),
    on_calls("triton-other-fp8", "E4M3 and E5M2 are mistaken for each other", CASTS, _other_fp8).at_most(2),
]
