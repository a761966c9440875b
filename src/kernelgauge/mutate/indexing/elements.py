"""A subscript that picks a neighbour of the right element."""

from collections.abc import Iterator
from itertools import pairwise

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import exchanged, grouped
from kernelgauge.mutate.flow import loops_around, visible_at
from kernelgauge.mutate.idioms import (
    both,
    index_of,
    is_output,
    is_read,
    is_register,
    is_shared,
    is_size,
    is_store,
    varies,
)
from kernelgauge.mutate.pattern import same
from kernelgauge.mutate.rule import BINARY, NAME, SUBSCRIPT, Change, Rule, Test
from kernelgauge.mutate.scope import Scope, field, operator_of


def _shifted(shift: str, when: Test) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[list[Edit]]:
        if when(scope, node):
            index = index_of(node)
            is_sum = index.type != "binary_expression" or operator_of(index) in ("+", "-", "*")
            plain = is_sum and index.type != "conditional_expression"
            yield [syntax.replace(index, f"{scope.text(index) if plain else grouped(scope, index)} {shift}")]

    return change


def _loads_global(scope: Scope, node: Node) -> bool:
    variable = scope.variable(node)
    return bool(variable and variable.form == "pointer") and is_read(node)


def _loads_shared(scope: Scope, node: Node) -> bool:
    return is_shared(scope, node) and is_read(node)


def _loads_register(scope: Scope, node: Node) -> bool:
    return is_register(scope, node) and is_read(node)


def _first_element(when: Test) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[list[Edit]]:
        if when(scope, node) and varies(scope, index_of(node)):
            yield [syntax.replace(index_of(node), "0")]

    return change


def _transpose(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    inner = field(node, "argument")
    if inner.type in SUBSCRIPT:
        yield exchanged(scope, index_of(inner), index_of(node))


def _outer_counter(scope: Scope, node: Node) -> Iterator[str]:
    if syntax.enclosing(node, ["subscript_argument_list"]):
        for inner, outer in pairwise(loops_around(node)):
            if inner.counter == scope.text(node):
                yield outer.counter


def _wrong_array(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    """Another input that is read at the same index, so that the load stays in bounds."""
    if is_output(scope, node) and is_read(node):
        array = field(node, "argument")
        for other in scope.nodes:
            if other.type in SUBSCRIPT and same(index_of(other), index_of(node)) and is_output(scope, other):
                name = scope.text(field(other, "argument"))
                if name != scope.text(array) and is_read(other) and _is_known_at(scope, name, node):
                    yield [syntax.replace(array, name)]
                    return


def _is_known_at(scope: Scope, name: str, node: Node) -> bool:
    return (name in scope.variables and scope.variables[name].parameter) or name in dict(visible_at(node))


def _wrong_chunk(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    """In an offset such as that of `gates[2 * size + i]`."""
    factor, size = field(node, "left"), field(node, "right")
    is_offset = syntax.enclosing(node, SUBSCRIPT)
    if operator_of(node) == "*" and scope.text(factor) in ("2", "3") and is_size(scope, size) and is_offset:
        yield [syntax.replace(factor, str(int(scope.text(factor)) - 1))]


RULES = [
    Rule("load-next-element", "a load from global memory is off by one", SUBSCRIPT, _shifted("+ 1", _loads_global)),
    Rule("load-next-shared", "a load from shared memory is off by one", SUBSCRIPT, _shifted("+ 1", _loads_shared)),
    Rule(
        "store-next-element",
        "a store to global memory is off by one",
        SUBSCRIPT,
        _shifted("+ 1", both(is_store, is_output)),
    ).at_most(2),
    Rule(
        "store-next-shared",
        "a store to shared memory is off by one",
        SUBSCRIPT,
        _shifted("+ 1", both(is_store, is_shared)),
    ).at_most(2),
    Rule(
        "load-first-element", "an input, such as a bias, is always read at 0", SUBSCRIPT, _first_element(_loads_global)
    ).at_most(2),
    Rule(
        "load-first-register", "a thread's own tile is always read at 0", SUBSCRIPT, _first_element(_loads_register)
    ).at_most(2),
    Rule("transpose-subscripts", "tile[i][j] becomes tile[j][i]", SUBSCRIPT, _transpose),
    Rule("outer-counter", "a subscript uses the outer loop's counter for the inner's", NAME, _outer_counter).at_most(3),
    Rule("wrong-array", "an element is read from another input", SUBSCRIPT, _wrong_array).at_most(2),
    Rule("wrong-chunk", "a packed part, such as a recurrent gate, is read from the part before", BINARY, _wrong_chunk),
]
