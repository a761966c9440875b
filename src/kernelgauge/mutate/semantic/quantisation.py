"""Scales, zero points, and the range of a code."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import any_of, grouped, in_assembly, renamed
from kernelgauge.mutate.idioms import is_position, named, on_floats, unless, varies
from kernelgauge.mutate.origins import ROUNDING, is_code, origin
from kernelgauge.mutate.rule import BINARY, NAME, NUMBER, STRING, SUBSCRIPT, Rule, rewrite
from kernelgauge.mutate.scope import Scope, callee_of, field, float_literal, number, operator_of

_SUBTRACT, _MULTIPLY = named("__hsub2?"), named("__hmul2?")
_QUANTISES = re.compile(rf"\b({ROUNDING}|\w*fp8\w*)\b|e4m3|e5m2".encode())
# One past the largest integer code; and for E4M3, the largest value of its other variant.
WRONG_LIMITS = {7: 8, 15: 16, 127: 128, 255: 256, 448: 240}


def _wrong_limit(scope: Scope, node: Node) -> Iterator[str]:
    value, call = number(scope.text(node)) or 0, node.parent and node.parent.parent
    clamps_code = call and callee_of(call) in ("min", "max") and value in (127, 255)
    if abs(value) in WRONG_LIMITS and (float_literal(node) or clamps_code) and _QUANTISES.search(scope.unit.code):
        yield re.sub(r"^(-?)\d+(?![\dxXe])", rf"\g<1>{WRONG_LIMITS[int(abs(value))]}", scope.text(node))


def _late_group(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    """The quotient that picks a scale or a zero point, in a function that reads codes."""
    position = field(node, "left")
    if operator_of(node) != "/" or not is_position(scope, node) or varies(scope, field(node, "right")):
        return
    holder = syntax.enclosing(node, ["init_declarator", *SUBSCRIPT]) or node
    name = scope.text(field(holder, "declarator")) if origin(scope, field(holder, "value")) == node else ""
    loads = (each for each in scope.nodes if each.type in SUBSCRIPT and on_floats(scope, each))
    picks = any(each == holder or name in syntax.names_in(each.text or b"") for each in loads)
    if picks and any(is_code(scope, each) for each in scope.nodes if each.type in BINARY + SUBSCRIPT):
        yield [syntax.replace(position, f"({grouped(scope, position)} - ({grouped(scope, position)} > 0))")]


_OTHER_FP8 = {"__NV_E4M3": "__NV_E5M2", "__NV_E5M2": "__NV_E4M3"}

RULES = [
    rewrite(
        "zero-point-after-scale",
        "(q - zero) * scale becomes q * scale - zero",
        {"($q - $z) * $s": "$q * $s - $z", "$multiply($subtract($a, $z), $s)": "$subtract($multiply($a, $s), $z)"},
        on_floats,
        q=is_code,
        multiply=_MULTIPLY,
        subtract=_SUBTRACT,
    ).at_most(2),
    rewrite("zero-point-off-by-one", "a zero point is one too large", {"$q - $z": "$q - $z - 1"}, q=is_code).at_most(2),
    rewrite(
        "drop-zero-point",
        "a zero point is not subtracted, in integers or in 16-bit floats",
        {"$q - $whole": "$q", "$f($a, $z)": "$a"},
        q=is_code,
        whole=unless(on_floats),
        f=_SUBTRACT,
    ).at_most(2),
    rewrite("drop-scale", "a 16-bit float is not multiplied by its scale", {"$f($a, $s)": "$a"}, f=_MULTIPLY).at_most(
        2
    ),
    Rule("late-group", "a group's first element gets the scale of the group before", BINARY, _late_group).at_most(2),
    Rule("wrong-code-limit", "the largest code is 128 for 127, or 240 for 448", NUMBER, _wrong_limit).at_most(3),
    Rule(
        "drop-saturation", "a value past fp8's range is not saturated", NAME, renamed({"__NV_SATFINITE": "__NV_NOSAT"})
    ).at_most(2),
    Rule(
        "other-fp8-format",
        "E4M3 and E5M2 are confused",
        NAME + STRING,
        any_of(renamed(_OTHER_FP8), in_assembly({r"\.e4m3": ".e5m2", r"\.e5m2": ".e4m3"})),
    ).at_most(2),
]
