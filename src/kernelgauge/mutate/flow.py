"""Statements, loops, and the order in which a function does things."""

from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.mutate.scope import Scope, callee_of, field, operator_of, unwrapped


@dataclass(frozen=True)
class Loop:
    """A `for` loop that declares its counter, and compares it with a limit."""

    node: Node
    counter: str
    start: Node
    comparison: str
    limit: Node
    update: str  # such as ++ or >>=
    step: Node | None
    body: Node

    @property
    def is_plain(self) -> bool:
        return syntax.text(self.start) == "0" and (self.comparison, self.update) == ("<", "++")

    @property
    def is_strided(self) -> bool:
        return (self.comparison, self.update) == ("<", "+=")


def counted(node: Node) -> Loop | None:
    declarator = field(field(node, "initializer"), "declarator")
    start, condition, update = declarator.child_by_field_name("value"), field(node, "condition"), field(node, "update")
    counter = syntax.text(field(declarator, "declarator"))
    if node.type != "for_statement" or start is None or syntax.text(field(condition, "left")) != counter:
        return None
    step = update.child_by_field_name("right") if update.type == "assignment_expression" else None
    limit, body = field(condition, "right"), field(node, "body")
    return Loop(node, counter, start, operator_of(condition), limit, operator_of(update), step, body)


def loops_around(node: Node) -> list[Loop]:
    """The counted loops whose bodies hold the node, innermost first."""
    loops = (counted(each) for each in syntax.ancestors(node) if each.type == "for_statement")
    return [loop for loop in loops if loop and loop.body.start_byte <= node.start_byte]


def statements_of(block: Node) -> list[Node]:
    if block.type != "compound_statement":
        return [block]
    return [child for child in block.named_children if child.type != "comment"]


def neighbours(statement: Node) -> tuple[list[Node], list[Node]]:
    """The statements of the same block that come before it, and after it."""
    if statement.parent is None or statement.parent.type != "compound_statement":
        return [], []
    statements = statements_of(statement.parent)
    place = statements.index(statement)
    return statements[:place], statements[place + 1 :]


def expression_of(statement: Node) -> Node:
    is_expression = statement.type == "expression_statement" and statement.named_children
    return statement.named_children[0] if is_expression else statement


def called(statement: Node) -> str:
    return callee_of(expression_of(statement))


def condition_of(branch: Node) -> Node:
    return unwrapped(field(branch, "condition"))


def identifiers(node: Node) -> set[str]:
    return syntax.names_in(node.text or b"")


def assignments_in(node: Node) -> list[Node]:
    return [each for each in syntax.walk(node) if each.type == "assignment_expression"]


def visible_at(node: Node) -> Iterator[tuple[str, Node]]:
    """The local variables that were given a value before this place, with that value, latest first."""
    for inner in (node, *syntax.ancestors(node)):
        for statement in reversed(neighbours(inner)[0]):
            declarators = statement.children_by_field_name("declarator") if statement.type == "declaration" else []
            for declarator in reversed(declarators):
                if value := declarator.child_by_field_name("value"):
                    yield syntax.text(syntax.declared_name(declarator)), value


def start_of_statement(scope: Scope, node: Node) -> int:
    """Before a `#pragma unroll`, code can't share the line, so it goes after the token that came before."""
    start = scope.unit.start_of(node)
    return len(scope.unit.code[:start].rstrip()) if scope.unit.code[start:].lstrip().startswith(b"#") else start
