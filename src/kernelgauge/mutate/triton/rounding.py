"""How a value is rounded to an integer or to 16 bits, and how often."""

import ast
from collections.abc import Iterator

from kernelgauge.mutate.triton.online_softmax import rescaled_sum
from kernelgauge.mutate.triton.precision import through
from kernelgauge.mutate.triton.rule import Change, Rule, on_calls, rewritten, text
from kernelgauge.mutate.triton.scope import CASTS, Scope

ROUNDINGS = ("rint", "llrint", "nearbyint", "round", "llround", "float2int_rn")


def _rounded_by(template: str) -> Change:
    """The call stays, for its type. It is given a whole number, and so changes nothing."""

    def change(scope: Scope, call: ast.Call) -> Iterator[str]:
        for value in call.args[:1]:
            yield rewritten(call, (0, "", template.format(x=text(value), tl=scope.tl)))

    return change


def _truncated(scope: Scope, call: ast.Call) -> Iterator[str]:
    """Only what is computed: a code or a loaded value mostly fits already."""
    match call:
        case ast.Call(ast.Attribute(value), [ast.Attribute(attr="bfloat16" | "float16") as dtype], []):
            made = scope.origin(value)
            is_arithmetic = isinstance(getattr(made, "op", None), (ast.Add, ast.Sub, ast.Mult, ast.Div))
            if (is_arithmetic or scope.called(made) in ("dot", "exp", "exp2", "sum")) and scope.is_float(made):
                yield f"{text(value)}.to({scope.tl}.float32).to({text(dtype)}, fp_downcast_rounding='rtz')"


def _narrow_rescaled_sum(scope: Scope, node: ast.BinOp) -> Iterator[str]:
    if rescaled_sum(scope, node):
        yield through(scope, text(node), "bfloat16")


RULES = [
    on_calls(
        "triton-integer-truncated",
        "a value is cut to an integer, not rounded",
        ROUNDINGS,
        _rounded_by("{x}.to({tl}.int32).to({tl}.float32)"),
    ).at_most(2),
    on_calls(
        "triton-ties-rounded-up", "rounding is floor(x + 0.5)", ROUNDINGS, _rounded_by("{tl}.floor({x} + 0.5)")
    ).at_most(2),
    on_calls("triton-cast-truncated", "a float is cut to bfloat16 or float16, not rounded", CASTS, _truncated).at_most(
        3
    ),
    Rule(
        "triton-rescaled-sum-bfloat16",
        "a sum that is rescaled on each trip is kept in bfloat16",
        ast.BinOp,
        _narrow_rescaled_sum,
        limit=3,
    ),
]
