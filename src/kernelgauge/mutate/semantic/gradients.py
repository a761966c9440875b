"""Backward formulas. A lost term or a wrong sign in one is arithmetic's."""

from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import exchanged, grouped
from kernelgauge.mutate.flow import assignments_in
from kernelgauge.mutate.idioms import EXP, TANH, on_floats
from kernelgauge.mutate.origins import is_loaded, loaded_at, origin
from kernelgauge.mutate.pattern import Pattern, same
from kernelgauge.mutate.rule import BINARY, Rule
from kernelgauge.mutate.scope import Scope, arguments_of, field, operator_of, unwrapped

_COMPLEMENT, _OF_TANH = Pattern("1 - $y"), Pattern("1 - $y * $y")
_SIGMOID, _OF_SOFTMAX = Pattern("1 / (1 + $f(-$x))"), Pattern("$y * ($g - $total)")


def _factors(node: Node) -> list[Node]:
    node = unwrapped(node)
    is_product = node.type in BINARY and operator_of(node) == "*"
    return [*_factors(field(node, "left")), *_factors(field(node, "right"))] if is_product else [node]


def _derivative_at_input(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    for bound in _OF_TANH.matches(node):
        output = origin(scope, bound["y"])
        if TANH(scope, field(output, "function")) and arguments_of(output):
            given = grouped(scope, arguments_of(output)[0])
            yield [syntax.replace(field(node, "right"), f"{given} * {given}")]
            return
    for bound in _COMPLEMENT.matches(node):
        for inner in _SIGMOID.matches(origin(scope, bound["y"])):
            if EXP(scope, inner["f"]):
                yield [syntax.replace(bound["y"], grouped(scope, inner["x"]))]


def _drop_upstream(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    """The first factor of a product that holds 1 - y * y, or both y and 1 - y. `drop-factor` has the later ones."""
    if operator_of(node) != "*" or operator_of(node.parent or node) == "*":
        return
    first, *rest = _factors(node)
    outputs = [bound["y"] for each in rest for bound in _OF_TANH.matches(each)]
    complemented = [bound["y"] for each in rest for bound in _COMPLEMENT.matches(each)]
    outputs += [y for y in complemented if any(same(y, each) for each in rest)]
    if outputs and is_loaded(scope, first) and not same(first, outputs[0]):
        yield [syntax.replace(first, "1.0f")]


def _arrays(scope: Scope, nodes: list[Node]) -> set[str]:
    return {scope.text(found[0]) for each in nodes if (found := loaded_at(origin(scope, each)))}


def _of_softmax(scope: Scope, node: Node) -> Iterator[tuple[Node, Node, Node]]:
    """`y * (g - total)`, in a function that sums `y * g`."""
    for bound in _OF_SOFTMAX.matches(node) if on_floats(scope, node) else ():
        arrays = _arrays(scope, [bound["y"], bound["g"]])
        terms = (field(each, "right") for each in assignments_in(scope.function.body) if operator_of(each) == "+=")
        if len(arrays) == 2 and any(_arrays(scope, _factors(each)) == arrays for each in terms):
            yield bound["y"], bound["g"], bound["total"]


def _diagonal_only(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    for y, g, total in _of_softmax(scope, node):
        yield [syntax.replace(total, f"{scope.text(y)} * {scope.text(g)}")]


def _swap_gradient_and_output(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    return (exchanged(scope, y, g) for y, g, _ in _of_softmax(scope, node))


RULES = [
    Rule(
        "derivative-at-input",
        "the slope of a tanh or a sigmoid uses its input for its output",
        BINARY,
        _derivative_at_input,
    ).at_most(2),
    Rule(
        "drop-upstream-gradient", "a slope is not multiplied by the incoming gradient", BINARY, _drop_upstream
    ).at_most(2),
    Rule("diagonal-jacobian", "a softmax's gradient ignores the rest of its row", BINARY, _diagonal_only).at_most(2),
    Rule(
        "swap-gradient-and-output", "y * (dy - sum) becomes dy * (y - sum)", BINARY, _swap_gradient_and_output
    ).at_most(2),
]
