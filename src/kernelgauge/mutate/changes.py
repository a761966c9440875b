"""The kinds of change that many rules share."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.flow import condition_of, expression_of
from kernelgauge.mutate.idioms import is_output
from kernelgauge.mutate.rule import BINARY, Change, Test, anywhere
from kernelgauge.mutate.scope import Scope, arguments_of, callee_of, field, number, operator_of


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
        if operator_of(node) == "=" and is_output(scope, target) and number(scope.text(value)) != 0:
            yield [syntax.replace(value, wrap.format(scope.text(value)))]

    return change


def renamed(renames: dict[str, str], when: Test = anywhere) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[str]:
        if scope.text(node) in renames and when(scope, node):
            yield renames[scope.text(node)]

    return change


def in_assembly(substitutions: dict[str, str]) -> Change:
    """Changes inline PTX, by regular expressions and their replacements."""

    def change(scope: Scope, node: Node) -> Iterator[str]:
        for pattern, replacement in substitutions.items():
            if re.search(pattern, scope.text(node)) and syntax.enclosing(node, ["gnu_asm_expression"]):
                yield re.sub(pattern, replacement, scope.text(node))

    return change


def any_of(*changes: Change) -> Change:
    """For one mistake that has several spellings."""
    return lambda scope, node: (each for change in changes for each in change(scope, node))


def dropped_call(*names: str) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[str]:
        if callee_of(node) in names and len(arguments_of(node)) == 1:
            yield grouped(scope, arguments_of(node)[0])

    return change


def removed(when: Test) -> Change:
    """Leaves out a statement. `when` tests its expression, if it is one."""

    def change(scope: Scope, node: Node) -> Iterator[str]:
        if when(scope, expression_of(node)):
            yield "" if node.parent and node.parent.type == "compound_statement" else ";"

    return change


def decided(truth: str, when: Test) -> Change:
    """Fixes the condition of a branch that passes `when`."""

    def change(scope: Scope, node: Node) -> Iterator[list[Edit]]:
        if when(scope, node):
            yield [syntax.replace(condition_of(node), truth)]

    return change


def changed_argument(when: Test, place: int, template: str) -> Change:
    """`template` has `{}` for the argument as it was."""

    def change(scope: Scope, node: Node) -> Iterator[list[Edit]]:
        if when(scope, node) and place < len(arguments := arguments_of(node)):
            yield [syntax.replace(arguments[place], template.format(grouped(scope, arguments[place])))]

    return change


def exchanged(scope: Scope, first: Node, second: Node) -> list[Edit]:
    return [syntax.replace(first, scope.text(second)), syntax.replace(second, scope.text(first))]


def beside(names: list[str], name: str) -> str | None:
    """What is declared next to the right name is what gets typed by mistake."""
    if name not in names or len(names) < 2:
        return None
    return names[names.index(name) - 1 if names.index(name) else 1]


def grouped(scope: Scope, node: Node) -> str:
    """The node's text, safe to use as an operand."""
    needs_parentheses = node.type in ("binary_expression", "conditional_expression", "assignment_expression")
    return f"({scope.text(node)})" if needs_parentheses else scope.text(node)


def _is_operand(node: Node) -> bool:
    return node.parent is not None and node.parent.type in BINARY
