"""Several values in one word: nibbles, and pairs of 16-bit floats."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import any_of, exchanged, grouped, in_assembly, only_operand, renamed_call
from kernelgauge.mutate.idioms import both, is_literal, named, on_the, unless
from kernelgauge.mutate.origins import holds_codes, is_nibble_mask, masks_nibble
from kernelgauge.mutate.pattern import same
from kernelgauge.mutate.rule import BINARY, CALL, STRING, Rule, rewrite
from kernelgauge.mutate.scope import Scope, arguments_of, callee_of, field, number, operator_of

_PAIRS = re.compile(r"__floats2(half2|bfloat162)_rn|__halves2(half2|bfloat162)|make_(half2|bfloat162)")
_INDEX = ("subscript_argument_list",)
_OTHER_HALF = {
    f"__{this}2{kind}": f"__{other}2{kind}"
    for this, other in (("low", "high"), ("high", "low"))
    for kind in ("float", "half", "bfloat16")
}


def _holder(node: Node) -> Node:
    return next(each for each in syntax.ancestors(node) if each.type != "parenthesized_expression")


def _is_shift(scope: Scope, node: Node) -> bool:
    return node.type in BINARY and operator_of(node) == ">>"


def _swap_read_nibbles(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    """From the shift, since the high nibble of a byte needs no mask."""
    word, by = field(node, "left"), field(node, "right")
    if not _is_shift(scope, node) or not holds_codes(scope, word):
        return
    high = _holder(node) if masks_nibble(scope, _holder(node)) else node
    if number(scope.text(by)) == 4:
        lows = [each for each in scope.nodes if operator_of(each) == "&" and same(field(each, "left"), word)]
        if lows := [each for each in lows if is_nibble_mask(scope, field(each, "right"))]:
            low = min(lows, key=lambda each: abs(each.start_byte - node.start_byte))
            yield [syntax.replace(low, grouped(scope, high)), syntax.replace(high, grouped(scope, low))]
    elif high != node and not is_literal(scope, by):
        yield [syntax.replace(by, f"({grouped(scope, by)} ^ 4)")]


def _selects_field(scope: Scope, node: Node) -> bool:
    """A shift whose result is masked, here or by a function such as `lop3`."""
    holder = _holder(node)
    is_passed = holder.type == "argument_list" and number(scope.text(field(node, "right"))) in (4, 8, 12)
    return (is_passed or masks_nibble(scope, holder)) and holds_codes(scope, field(node, "left"))


def _signed_nibble(scope: Scope, node: Node) -> Iterator[str]:
    """Not one that is merged into other bits, or whose sign is being extended already."""
    is_one = masks_nibble(scope, node) and number(scope.text(scope.definition(field(node, "right")))) == 0xF
    if is_one and operator_of(_holder(node)) not in ("|", "|=", "<<", "^") and not syntax.enclosing(node, _INDEX):
        yield f"(((int)({scope.text(node)}) ^ 8) - 8)"


def _unsigned_byte(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    """Where the byte is widened again. One that is stored has the same bits either way."""
    is_widened = _holder(node).type in ("cast_expression", *BINARY) and operator_of(_holder(node)) not in ("&", "|")
    if scope.text(field(node, "type")) in ("int8_t", "signed char") and is_widened:
        yield [syntax.replace(field(node, "type"), "unsigned char")]


def _swap_pair(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    if _PAIRS.fullmatch(callee_of(node)) and len(halves := arguments_of(node)) == 2 and not same(*halves):
        yield exchanged(scope, *halves)


RULES = [
    Rule("swap-nibbles", "a byte's two nibbles are read in the wrong order", BINARY, _swap_read_nibbles).at_most(2),
    rewrite(
        "swap-packed-nibbles",
        "two nibbles are packed in the wrong order",
        dict.fromkeys(("$a | ($b << 4)", "($b << 4) | $a"), "($a << 4) | ($b & 0xF)"),
        a=holds_codes,
        b=holds_codes,
    ).at_most(2),
    Rule(
        "drop-nibble-shift",
        "a word's first nibble is read in place of a later one",
        BINARY,
        only_operand((">>",), ("left",), _selects_field),
    ).at_most(2),
    Rule(
        "drop-nibble-mask",
        "a low nibble keeps the bits above it",
        BINARY,
        only_operand(("&",), ("left",), both(masks_nibble, on_the("left", unless(_is_shift)))),
    ).at_most(2),
    Rule("signed-nibble", "a nibble of 0 to 15 is read as -8 to 7", BINARY, _signed_nibble).at_most(2),
    Rule("unsigned-byte", "a signed byte is widened without its sign", ("cast_expression",), _unsigned_byte).at_most(2),
    Rule(
        "swap-packed-pair",
        "two 16-bit floats are packed in the wrong order",
        CALL + STRING,
        any_of(_swap_pair, in_assembly({r"(cvt\.[\w.]+x2\.f32\s+%\d+,\s*)(%\d+)(,\s*)(%\d+)": r"\1\4\3\2"})),
    ).at_most(2),
    Rule(
        "wrong-half-of-pair", "the other of two packed 16-bit floats is read", CALL, renamed_call(_OTHER_HALF)
    ).at_most(2),
    rewrite(
        "wrong-half-of-word",
        "a bfloat16 is widened from the other half of its word",
        {"$f($w << 16)": "$f($w & 0xffff0000u)", "$f($w & 0xffff0000)": "$f($w << 16)"},
        f=named("__u?int_as_float"),
    ).at_most(2),
]
