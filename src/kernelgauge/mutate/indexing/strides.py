"""From coordinates to an offset, and back."""

from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import beside, exchanged, operator, removed
from kernelgauge.mutate.idioms import both, is_compared, is_pointer, is_position, is_size, on_indices, unless, varies
from kernelgauge.mutate.pattern import same
from kernelgauge.mutate.rule import ASSIGNMENT, BINARY, STATEMENT, Change, Rule, rewrite
from kernelgauge.mutate.scope import Scope, field, operator_of, unwrapped


def _drop_offset(scope: Scope, node: Node) -> Iterator[str]:
    if operator_of(node) == "+" and on_indices(scope, node):
        yield from (
            scope.text(field(node, side)) for side in (["left"] if is_pointer(scope, node) else ["left", "right"])
        )


def _wrong_size(symbol: str, *sides: str) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[list[Edit]]:
        if operator_of(node) == symbol and on_indices(scope, node):
            for side in (field(node, each) for each in sides):
                if other := beside(scope.sizes(), scope.text(side)):
                    yield [syntax.replace(side, other)]
                    return

    return change


def _swap_quotient_and_remainder(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    """Both at once, so that the coordinates are exchanged."""
    if operator_of(node) == "/" and is_position(scope, node):
        for other in (each for each in scope.nodes if each.type in BINARY and operator_of(each) == "%"):
            if all(same(field(node, side), field(other, side)) for side in ("left", "right")):
                yield exchanged(scope, field(node, "operator"), field(other, "operator"))
                return


def _drop_index_parentheses(scope: Scope, node: Node) -> Iterator[str]:
    outer, inner = node.parent or node, unwrapped(node)
    is_scaled_sum = outer.type in BINARY and (operator_of(outer), operator_of(inner)) == ("*", "+")
    if is_scaled_sum and is_position(scope, inner) and on_indices(scope, outer):
        yield scope.text(inner)


def _advances_pointer(scope: Scope, node: Node) -> bool:
    return node.type in ASSIGNMENT and operator_of(node) == "+=" and is_pointer(scope, field(node, "left"))


def _is_coordinate(scope: Scope, node: Node) -> bool:
    return is_position(scope, node) and not is_pointer(scope, node)


def _is_parameter(scope: Scope, node: Node) -> bool:
    return scope.text(node) in scope.sizes()


RULES = [
    Rule("drop-offset", "an index i + j loses one of its terms", BINARY, _drop_offset),
    Rule("wrong-stride", "an index is scaled by a neighbouring size", BINARY, _wrong_size("*", "right", "left")),
    rewrite(
        "drop-stride", "row * n becomes row", {"$i * $n": "$i"}, on_indices, i=_is_coordinate, n=unless(varies)
    ).at_most(3),
    rewrite(
        "short-stride",
        "row * n becomes row * (n - 1)",
        {"$i * $n": "$i * ($n - 1)"},
        on_indices,
        i=_is_coordinate,
        n=_is_parameter,
    ).at_most(1),
    rewrite(
        "column-major",
        "row * n + column becomes column * n + row",
        {"$i * $n + $j": "$j * $n + $i"},
        on_indices,
        i=_is_coordinate,
        n=is_size,
        j=_is_coordinate,
    ).at_most(2),
    Rule(
        "drop-index-parentheses",
        "(i + j) * n becomes i + j * n",
        ("parenthesized_expression",),
        _drop_index_parentheses,
    ).at_most(2),
    Rule("drop-pointer-advance", "a pointer is not moved on to its row or tile", STATEMENT, removed(_advances_pointer)),
    Rule("divide-to-modulo", "i / n becomes i % n", BINARY, operator({"/": "%"}, on_indices)),
    Rule("modulo-to-divide", "i % n becomes i / n", BINARY, operator({"%": "/"}, on_indices)),
    rewrite("drop-modulo", "i % n becomes i", {"$i % $n": "$i"}, both(is_position, unless(is_compared))).at_most(1),
    Rule("wrong-divisor", "an index is divided by a neighbouring size", BINARY, _wrong_size("/", "right")).at_most(2),
    Rule("wrong-modulus", "an index wraps at a neighbouring size", BINARY, _wrong_size("%", "right")).at_most(2),
    rewrite(
        "short-modulus",
        "i % n becomes i % (n - 1), as if it were a mask",
        {"$i % $n": "$i % ($n - 1)"},
        both(is_position, unless(is_compared)),
    ).at_most(1),
    Rule(
        "swap-quotient-and-remainder",
        "i / n and i % n trade places",
        BINARY,
        _swap_quotient_and_remainder,
    ).at_most(2),
]
