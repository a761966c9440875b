"""The geometry of pooling and convolution: position = output * stride - padding + tap * dilation."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import grouped, operator
from kernelgauge.mutate.flow import loops_around
from kernelgauge.mutate.idioms import both, is_output, is_position, is_read, is_size, named, on_the, unless, varies
from kernelgauge.mutate.rule import BINARY, NAME, SUBSCRIPT, Rule, rewrite
from kernelgauge.mutate.scope import Scope, field, operator_of, unwrapped

_AXIS = re.compile(r"(?<![a-z])[dhwxyz]$|(?<![A-Z])[DHWXYZ]$|(?i:depth|height|width)")
_NEXT_AXIS = {
    "d": "h",
    "h": "w",
    "w": "h",
    "x": "y",
    "y": "x",
    "z": "y",
    "depth": "height",
    "height": "width",
    "width": "height",
}


def _is_window(scope: Scope, node: Node) -> bool:
    """Part of a coordinate that is later tested against 0, since it may lie in the padding."""
    holder = next((each for each in syntax.ancestors(node) if each.type not in BINARY), node)
    name = re.escape(scope.text(field(holder, "declarator")))
    return holder.type == "init_declarator" and bool(re.search(rf"\b{name} *(>=|<|% *\w+ *[!=]=) *0\b", scope.code))


def _flip_filter(scope: Scope, node: Node) -> Iterator[str]:
    """Only where the counter also picks another element, or the sum would merely change its order."""
    loop = next((each for each in loops_around(node) if each.counter == scope.text(node)), None)
    load = syntax.enclosing(node, SUBSCRIPT)
    if loop and loop.is_plain and load and is_output(scope, load) and is_read(load):
        loads = [each for each in syntax.walk(loop.body) if each.type in SUBSCRIPT and is_read(each)]
        if sum(loop.counter in scope.sources(each) for each in loads) > 1:
            yield f"({grouped(scope, loop.limit)} - 1 - {loop.counter})"


def _other_axis_name(scope: Scope, node: Node) -> Iterator[str]:
    """Names that differ in an axis alone, as `pad_h` and `pad_w` do, are what a copied line forgets to change."""
    name = scope.text(node)
    axis = _AXIS.search(name)
    if axis and node.parent and node.parent.type in BINARY and is_size(scope, node) and axis[0] != name:
        other = _NEXT_AXIS[axis[0].lower()]
        other = other.upper() if axis[0].isupper() else other.capitalize() if axis[0].istitle() else other
        sibling = name[: axis.start()] + other + name[axis.end() :]
        variable = scope.variables.get(sibling)
        if variable.is_fixed if variable else re.search(rf"\b{sibling}\b", scope.code):
            yield sibling


def _stride_for_dilation(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    """A tap's factor becomes that of the window's start, which may have been computed before the loop."""
    dilation, total = field(node, "right"), node.parent or node
    if (
        operator_of(node) == "*"
        and field(total, "right") == node
        and is_size(scope, dilation)
        and _is_window(scope, node)
    ):
        start = scope.definition(field(total, "left"))
        while operator_of(start) == "-" and start.type in BINARY:
            start = unwrapped(field(start, "left"))
        if operator_of(start) == "*" and is_size(scope, field(start, "right")):
            yield [syntax.replace(dilation, scope.text(field(start, "right")))]


def _pads(scope: Scope, node: Node) -> bool:
    """A convolution subtracts it, and a transposed one adds it."""
    may_pad = operator_of(node) == "-" or (operator_of(node) == "+" and _is_window(scope, node))
    return may_pad and is_size(scope, field(node, "right")) and is_position(scope, node)


RULES = [
    Rule(
        "flip-padding-sign",
        "a window's start applies the padding with the wrong sign",
        BINARY,
        operator({"-": "+", "+": "-"}, _pads),
    ),
    rewrite(
        "drop-padding", "a window's start leaves out the padding", {"$start - $pad": "$start"}, is_position, pad=is_size
    ),
    rewrite(
        "pad-before-stride",
        "i * stride - pad becomes (i - pad) * stride",
        {"$i * $stride - $pad": "($i - $pad) * $stride"},
        is_position,
        stride=is_size,
        pad=is_size,
    ),
    rewrite(
        "drop-dilation",
        "start + tap * dilation becomes start + tap",
        {"$start + $tap * $by": "$start + $tap", "$start - $tap * $by": "$start - $tap"},
        both(is_position, _is_window),
        tap=varies,
        by=is_size,
    ),
    Rule("stride-for-dilation", "taps are spaced by the stride", BINARY, _stride_for_dilation),
    Rule(
        "mirror-offset",
        "an index i - j becomes i + j, as with a transposed convolution's tap",
        BINARY,
        operator({"-": "+"}, both(is_position, on_the("right", varies))),
    ).at_most(3),
    Rule("flip-filter", "a filter is read back to front", NAME, _flip_filter).at_most(3),
    rewrite(
        "drop-divisibility-test",
        "a position that falls between strides is not skipped",
        {"$i % $n == 0": "true", "$i % $n != 0": "false"},
        i=is_position,
        n=both(is_size, unless(named(r"(?i:warp_?size)"))),
    ),
    Rule("wrong-axis-setting", "a size or setting of one axis is used for another", NAME, _other_axis_name).at_most(4),
]
