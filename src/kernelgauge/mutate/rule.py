"""A rule, and the kinds of change that many rules share."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct
from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.pattern import Pattern
from kernelgauge.mutate.scope import Scope, callee_of, field, operator_of

Family = Literal["arithmetic", "indexing", "semantic", "boundary", "synchronization", "precision"]
# "launch" is the host code that a launch's grid, block and arguments are computed from.
Code = Literal["device", "launch"]
Values = Literal["floats", "indices", "any"]

# Given a node, yields each mutant there: the node's new text, or edits anywhere in the source.
Change = Callable[[Scope, Node], Iterable[str | list[Edit]]]
Test = Callable[[Scope, Node], bool]

BINARY = ("binary_expression",)
ASSIGNMENT = ("assignment_expression",)
CALL = ("call_expression",)
SUBSCRIPT = ("subscript_expression",)
STATEMENT = ("expression_statement",)


@dataclass(frozen=True)
class Rule:
    id: str
    summary: str
    node_types: tuple[str, ...]
    change: Change
    code: Code = "device"


class UserRule(Struct, frozen=True):
    """A user's rule as plain data, so that a run can store it."""

    id: str
    family: Family
    summary: str
    match: str
    replace: str
    on: Values = "any"
    code: Code = "device"

    def compiled(self) -> Rule:
        return rewrite(self.id, self.summary, {self.match: self.replace}, self._is_on_its_values, self.code)

    def _is_on_its_values(self, scope: Scope, node: Node) -> bool:
        node = node.named_children[0] if node.type in STATEMENT and node.named_children else node
        kind = scope.compares(node) or scope.kind(field(node, "left") if node.type in ASSIGNMENT else node)
        return self.on in ("any", {"float": "floats", "int": "indices", None: "any"}[kind])


def anywhere(scope: Scope, node: Node) -> bool:
    return True


def rewrite(
    id: str, summary: str, forms: dict[str, str], when: Test = anywhere, code: Code = "device", **where: Test
) -> Rule:
    """A rule from patterns and their replacements. `when` tests the match, and `where` its placeholders by name."""
    patterns = [(Pattern(match), Pattern(replacement)) for match, replacement in forms.items()]

    def change(scope: Scope, node: Node) -> Iterator[str]:
        for pattern, replacement in patterns:
            for bound in pattern.matches(node):
                if all(where.get(name, anywhere)(scope, each) for name, each in bound.items()) and when(scope, node):
                    yield replacement.fill(scope, bound, node)
                    return

    return Rule(id, summary, tuple({pattern.node_type: None for pattern, _ in patterns}), change, code)


def on_floats(scope: Scope, node: Node) -> bool:
    return scope.kind(field(node, "left") if node.type in ASSIGNMENT else node) == "float"


def on_indices(scope: Scope, node: Node) -> bool:
    """Integer arithmetic, other than an array's declared size."""
    return scope.kind(node) == "int" and not any(each.type == "array_declarator" for each in syntax.ancestors(node))


def comparing_floats(scope: Scope, node: Node) -> bool:
    return scope.compares(node) == "float"


def comparing_indices(scope: Scope, node: Node) -> bool:
    return scope.compares(node) == "int"


def operator(swaps: dict[str, str], when: Test) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[list[Edit]]:
        new = swaps.get(operator_of(node))
        if new and when(scope, node):
            edits = [syntax.replace(field(node, "operator"), new)]
            if node.type in BINARY and (operator_of(node) in "*/") != (new in "*/") and _is_operand(node):
                edits += [syntax.insert(node.start_byte, "("), syntax.insert(node.end_byte, ")")]
            yield edits

    return change


def swapped_operands(symbol: str, when: Test) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[str]:
        if operator_of(node) == symbol and when(scope, node):
            yield f"{scope.text(field(node, 'right'))} {symbol} {grouped(scope, field(node, 'left'))}"

    return change


def only_operand(symbols: tuple[str, ...], sides: tuple[str, ...], when: Test) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[str]:
        if operator_of(node) in symbols and when(scope, node):
            yield from (scope.text(field(node, side)) for side in sides)

    return change


def renamed_call(renames: dict[str, str], when: Test = anywhere) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[list[Edit]]:
        old, function = callee_of(node), field(node, "function")
        if old in renames and when(scope, node):
            yield [syntax.replace(function, scope.text(function).replace(old, renames[old]))]

    return change


def stored_value(wrap: str) -> Change:
    """Changes each float that is written to global memory. `wrap` has `{}` for the value."""

    def change(scope: Scope, node: Node) -> Iterator[list[Edit]]:
        target, value = field(node, "left"), field(node, "right")
        variable = scope.variable(target)
        is_element = target.type in ("subscript_expression", "pointer_expression")
        if operator_of(node) == "=" and is_element and variable and variable.is_global_floats:
            yield [syntax.replace(value, wrap.format(scope.text(value)))]

    return change


def grouped(scope: Scope, node: Node) -> str:
    """The node's text, safe to use as an operand."""
    needs_parentheses = node.type in ("binary_expression", "conditional_expression", "assignment_expression")
    return f"({scope.text(node)})" if needs_parentheses else scope.text(node)


def is_read(node: Node) -> bool:
    """A whole value that is loaded: not a store's target, an address, or part of a longer subscript."""
    parent = node.parent
    if parent is None or (parent.type in (*ASSIGNMENT, *SUBSCRIPT) and parent.named_children[0] == node):
        return False
    return operator_of(parent) != "&" or parent.type in BINARY


def index_of(subscript: Node) -> Node:
    return (field(subscript, "indices").named_children or [subscript])[-1]


def _is_operand(node: Node) -> bool:
    return node.parent is not None and node.parent.type in BINARY
