"""A softmax in one pass, whose sums are corrected by exp(old - new) whenever the maximum grows."""

from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import grouped, renamed_call
from kernelgauge.mutate.flow import assignments_in
from kernelgauge.mutate.idioms import MAX, calling
from kernelgauge.mutate.pattern import same
from kernelgauge.mutate.rule import CALL, Rule
from kernelgauge.mutate.scope import Scope, arguments_of, field, operator_of, unwrapped

_EXP = calling("(__)?exp2?f?")


def _difference(scope: Scope, node: Node) -> tuple[Node, Node] | None:
    """The two sides of `exp(a - b)`, or of `exp2((a - b) * c)`."""
    if not _EXP(scope, node) or not arguments_of(node):
        return None
    power = unwrapped(arguments_of(node)[0])
    power = unwrapped(field(power, "left")) if operator_of(power) == "*" else power
    is_difference = power.type == "binary_expression" and operator_of(power) == "-"
    return (field(power, "left"), field(power, "right")) if is_difference else None


def _carries(scope: Scope, new: Node) -> Iterator[Node]:
    """Each later `old = new`."""
    for each in assignments_in(scope.function.body):
        if operator_of(each) == "=" and each.start_byte > new.start_byte and same(field(each, "right"), new):
            yield each


def _corrects(scope: Scope, old: Node, new: Node) -> bool:
    """The new maximum is handed on afterwards, or the old one was saved before."""
    is_saved = not same(old, new) and same(scope.definition(old), new)
    return is_saved or any(same(field(each, "left"), old) for each in _carries(scope, new))


def _drop_correction(scope: Scope, node: Node) -> Iterator[str]:
    if (sides := _difference(scope, node)) and _corrects(scope, *sides):
        yield "1.0f"


def _stale_maximum(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    if (sides := _difference(scope, node)) and not _corrects(scope, *sides):
        for carry in _carries(scope, sides[1]):
            if syntax.enclosing(carry, ["compound_statement"]) in list(syntax.ancestors(node)):
                yield [syntax.replace(sides[1], scope.text(field(carry, "left")))]
                return


def _forget_maximum(scope: Scope, node: Node) -> Iterator[str]:
    holder, values = node.parent or node, arguments_of(node)
    if MAX(scope, field(node, "function")) and len(values) == 2 and holder.type == "init_declarator":
        for old, latest in (values, values[::-1]):
            if _corrects(scope, old, field(holder, "declarator")) and any(_EXP(scope, each) for each in scope.nodes):
                yield grouped(scope, latest)


RULES = [
    Rule("drop-correction", "nothing is rescaled when a running maximum grows", CALL, _drop_correction).at_most(3),
    Rule("stale-maximum", "a score is shifted by the maximum of the trip before", CALL, _stale_maximum).at_most(2),
    Rule("forget-maximum", "an online softmax shifts by the latest tile's maximum", CALL, _forget_maximum).at_most(2),
    Rule(
        "natural-base",
        "exp2 or log2 uses base e",
        CALL,
        renamed_call({"exp2f": "expf", "log2f": "logf", "__log2f": "__logf"}),
    ).at_most(3),
]
