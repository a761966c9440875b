"""Where a value comes from: a load, a packed word, or a rounding."""

import re

from tree_sitter import Node

from kernelgauge.mutate.idioms import index_of, is_compared
from kernelgauge.mutate.rule import BINARY, MEMBER, NAME, SUBSCRIPT
from kernelgauge.mutate.scope import Scope, arguments_of, callee_of, field, number, operator_of, unwrapped

ROUNDING = r"(l{0,2}(rint|round)|nearbyint)f?|__float2u?(int|ll)_rn"
NIBBLE_MASKS = (0xF, 0x0F0F, 0x000F000F, 0x0F0F0F0F)
_CONVERSION = re.compile(r"static_cast|float|u?int(\d+_t)?|__u?int2\w+|__(half|bfloat16)2float")
_BYTE = re.compile(r"\b(u?int8_t|char)\b")


def origin(scope: Scope, node: Node) -> Node:
    """The expression behind any names and conversions."""
    seen = set()
    while (node := unwrapped(node)).id not in seen:
        seen.add(node.id)
        if node.type == "cast_expression":
            node = field(node, "value")
        elif _CONVERSION.fullmatch(callee_of(node)) and arguments_of(node):
            node = arguments_of(node)[0]
        elif node.type in NAME:
            node = scope.definition(node)
    return node


def loaded_at(node: Node) -> tuple[Node, Node] | None:
    """What a load reads from, and the last term of its index: `t` and `j` in both `t[i + j]` and `__ldg(t + i + j)`."""
    if node.type in SUBSCRIPT:
        array, index = field(node, "argument"), unwrapped(index_of(node))
        return array, field(index, "right") if operator_of(index) == "+" else index
    if callee_of(node) == "__ldg" and arguments_of(node):
        array = address = unwrapped(arguments_of(node)[0])
        while operator_of(array) == "+" and array.type in BINARY:
            array = field(array, "left")
        return (
            loaded_at(field(address, "argument")) if operator_of(address) == "&" else (array, field(address, "right"))
        )
    return None


def is_loaded(scope: Scope, node: Node) -> bool:
    node = origin(scope, node)
    return bool(loaded_at(node)) or (node.type == "pointer_expression" and operator_of(node) == "*")


def is_rounded(scope: Scope, node: Node) -> bool:
    """Computed from a float that was rounded to an integer, here or in a helper."""
    names = scope.sources(node)
    for helper in (each for each in scope.unit.functions if each.name in names):
        names = names | scope.sources(helper.body)
    return any(re.fullmatch(ROUNDING, name) for name in names)


def holds_codes(scope: Scope, node: Node) -> bool:
    """An integer that is data. `lane & 15` and `lane >> 4` look just like the nibbles of one."""
    seen = set()
    while (node := origin(scope, node)).id not in seen:
        seen.add(node.id)
        if node.type in MEMBER:
            node = field(node, "argument")
        elif node.type in BINARY and operator_of(node) in (">>", "&"):
            node = field(node, "left")
    variable = scope.variable(node)
    is_given = variable and variable.parameter and not scope.function.is_kernel and variable.type.startswith("u")
    return bool(is_given) or is_loaded(scope, node) or is_rounded(scope, node)


def is_nibble_mask(scope: Scope, node: Node) -> bool:
    return number(scope.text(scope.definition(node))) in NIBBLE_MASKS


def masks_nibble(scope: Scope, node: Node) -> bool:
    is_masked = node.type in BINARY and operator_of(node) == "&" and is_nibble_mask(scope, field(node, "right"))
    return is_masked and not is_compared(scope, node) and holds_codes(scope, field(node, "left"))


def is_code(scope: Scope, node: Node) -> bool:
    """A quantised value as it was stored: a nibble, or a byte."""
    node = origin(scope, node)
    if operator_of(node) == ">>" and number(scope.text(field(node, "right"))) == 4:
        node = origin(scope, field(node, "left"))
    variable = scope.variable(node)
    return masks_nibble(scope, node) or bool(is_loaded(scope, node) and variable and _BYTE.search(variable.type))
