"""How a value is rounded to an integer or to 16 bits, and how often."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.mutate.changes import any_of, grouped, in_assembly, renamed_call
from kernelgauge.mutate.idioms import is_literal, on_floats
from kernelgauge.mutate.origins import ROUNDING
from kernelgauge.mutate.pattern import same
from kernelgauge.mutate.rule import ASSIGNMENT, CALL, STRING, Change, Rule
from kernelgauge.mutate.scope import Scope, arguments_of, callee_of, field, operator_of, unwrapped

_TRUNCATING = {f"__float2{kind}{mode}": f"__float2{kind}_rz" for kind in ("half", "bfloat16") for mode in ("", "_rn")}


def _rounded_by(template: str, if_ties_go_away: str = "") -> Change:
    """The call stays, for its type. It is given a whole number, and so changes nothing."""

    def change(scope: Scope, node: Node) -> Iterator[str]:
        if re.fullmatch(ROUNDING, name := callee_of(node)) and len(values := arguments_of(node)) == 1:
            new = if_ties_go_away if "round" in name and if_ties_go_away else template
            yield f"{scope.text(field(node, 'function'))}({new.format(grouped(scope, values[0]))})"

    return change


def _is_computed(scope: Scope, node: Node) -> bool:
    return not all(is_literal(scope, each) for each in arguments_of(node))


def _truncate_pair(scope: Scope, node: Node) -> Iterator[str]:
    if (found := re.fullmatch("__floats2(half|bfloat16)2_rn", callee_of(node))) and _is_computed(scope, node):
        halves = (f"__float2{found[1]}_rz({scope.text(each)})" for each in arguments_of(node))
        yield f"__halves2{found[1]}2({', '.join(halves)})"


def _bfloat16_accumulator(scope: Scope, node: Node) -> Iterator[str]:
    """In a source that has the type. `sum += a`, `sum = sum * c + a`, or the same with `fmaf`."""
    total, value = field(node, "left"), unwrapped(field(node, "right"))
    variable = scope.variable(total)
    if not variable or variable.type != "float" or not on_floats(scope, node) or b"bfloat16" not in scope.unit.code:
        return
    first = unwrapped(field(value, "left")) if operator_of(value) == "+" else value
    parts = arguments_of(value) if callee_of(value) == "fmaf" else [first, field(first, "left"), field(first, "right")]
    is_sum = operator_of(value) == "+" or callee_of(value) == "fmaf"
    if operator_of(node) == "+=":
        new = f"{scope.text(total)} + {grouped(scope, value)}"
    elif operator_of(node) == "=" and is_sum and any(same(total, each) for each in parts):
        new = scope.text(value)
    else:
        return
    yield f"{scope.text(total)} = __bfloat162float(__float2bfloat16({new}))"


RULES = [
    Rule(
        "truncate-to-integer",
        "a value is cut to an integer, not rounded",
        CALL + STRING,
        any_of(_rounded_by("truncf({})"), in_assembly({r"cvt\.rni\.": "cvt.rzi."})),
    ).at_most(2),
    Rule(
        "add-half-and-truncate",
        "rounding is (int)(x + 0.5), which is wrong below zero",
        CALL,
        _rounded_by("truncf({} + 0.5f)"),
    ).at_most(2),
    Rule(
        "round-ties-otherwise",
        "ties to even and ties away from zero are confused",
        CALL,
        _rounded_by("roundf({})", if_ties_go_away="rintf({})"),
    ).at_most(2),
    Rule(
        "truncate-to-16-bits",
        "a float is cut to bfloat16 or fp16, not rounded",
        CALL + STRING,
        any_of(
            renamed_call(_TRUNCATING, _is_computed),
            _truncate_pair,
            in_assembly({r"cvt\.rn(\.b?f16(x2)?\.f32)": r"cvt.rz\1"}),
        ),
    ).at_most(2),
    Rule("bfloat16-accumulator", "a running sum is kept in bfloat16", ASSIGNMENT, _bfloat16_accumulator).at_most(3),
]
