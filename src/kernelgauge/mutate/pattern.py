"""C++ with placeholders, such as `fmaxf($a, 0)`, matched on syntax trees.

Spacing, comments and parentheses don't matter, numbers match by value, `f` matches `space::f`, and the operands of
+, *, == and != match in either order. A placeholder stands for one expression or statement, the same at each use.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.mutate.scope import Scope, field, number, operator_of, unwrapped

Bound = dict[str, Node]

_PLACEHOLDER = re.compile(r"\$\w+;?")
_COMMUTING = ("+", "*", "==", "!=")
_COMPOUND = ("binary_expression", "conditional_expression", "assignment_expression", "comma_expression")
_PREFIXED = ("unary_expression", "pointer_expression", "cast_expression", "update_expression")
_POSTFIXED = ("subscript_expression", "field_expression", "call_expression")


class PatternError(ValueError):
    """Its text completes the sentence "The pattern ..."."""


@dataclass(frozen=True)
class _Shape:
    type: str
    text: str
    parts: tuple["_Shape", ...]
    operator: str


class Pattern:
    def __init__(self, text: str) -> None:
        self.is_statement = text.rstrip().endswith((";", "}"))
        self._root = _parse(text.strip(), self.is_statement)
        self._shape = _shape_of(self._root)
        self.node_type, self.operator = self._shape.type, self._shape.operator
        self._holes = [each for each in syntax.walk(self._root) if _is_placeholder(each)]
        self.placeholders = {_name_of(each) for each in self._holes}

    @property
    def matches_anything(self) -> bool:
        return self.node_type == "placeholder"

    def matches(self, node: Node) -> Iterator[Bound]:
        """Each way in which the node fits, with the order as written first."""
        return _match(self._shape, node, {})

    def fill(self, scope: Scope, bound: Bound, place: Node) -> str:
        """This pattern as the text to put at `place`, with parentheses wherever precedence needs them."""
        if self.matches_anything:
            return _standing_for(_bare(self._root), scope, bound, place)
        start = self._root.start_byte
        edits = []
        for hole in self._holes:
            text = _standing_for(hole, scope, bound, hole)
            edits.append(syntax.Edit(hole.start_byte - start, hole.end_byte - start, text))
        return _fitted(syntax.apply(self._root.text or b"", edits).decode(), self._root, place)


def _parse(text: str, is_statement: bool) -> Node:
    # After `return`, `$a * $b` can't be taken for the declaration of a pointer.
    root = syntax.parse(
        f"void f() {{ {text}\n}}".encode() if is_statement else f"void f() {{ return {text}\n;}}".encode()
    )
    statements = _parts(field(root.children[0], "body"))[1:-1]
    if root.has_error or root.child_count != 1 or len(statements) != 1:
        raise PatternError("is not one C++ expression, or one statement that ends in ; or }")
    if is_statement:
        return statements[0]
    if len(parts := _parts(statements[0])) != 3:
        raise PatternError("is empty")
    return parts[1]


def _is_placeholder(node: Node) -> bool:
    """`$a;` stands for a statement."""
    may_be = node.type.endswith("identifier") or node.type == "expression_statement"
    return may_be and bool(_PLACEHOLDER.fullmatch(syntax.text(node)))


def _name_of(placeholder: Node) -> str:
    return syntax.text(placeholder)[1:].rstrip(";")


def _parts(node: Node) -> list[Node]:
    return [child for child in node.children if child.type != "comment"]


def _bare(node: Node) -> Node:
    return unwrapped(node) if node.type == "parenthesized_expression" else node


def _shape_of(node: Node) -> _Shape:
    node = _bare(node)
    if _is_placeholder(node):
        return _Shape("placeholder", _name_of(node), (), "")
    return _Shape(node.type, syntax.text(node), tuple(_shape_of(each) for each in _parts(node)), operator_of(node))


def _match(shape: _Shape, node: Node, bound: Bound) -> Iterator[Bound]:
    node = _bare(node)
    if shape.type == "placeholder":
        if shape.text not in bound:
            yield {**bound, shape.text: node}
        elif same(bound[shape.text], node):
            yield bound
    elif shape.type == "identifier" and node.type == "qualified_identifier":
        yield from _match(shape, field(node, "name"), bound)
    elif shape.type != node.type or (shape.operator and shape.operator != operator_of(node)):
        return
    elif not shape.parts:
        text = syntax.text(node)
        if shape.text == text or (number(text) is not None and number(text) == number(shape.text)):
            yield bound
    elif len(parts := _parts(node)) == len(shape.parts):
        yield from _match_all(shape.parts, parts, bound)
        if shape.type == "binary_expression" and shape.operator in _COMMUTING:
            yield from _match_all(shape.parts, parts[::-1], bound)


def _match_all(shapes: tuple[_Shape, ...], nodes: list[Node], bound: Bound) -> Iterator[Bound]:
    if not shapes:
        yield bound
        return
    for extended in _match(shapes[0], nodes[0], bound):
        yield from _match_all(shapes[1:], nodes[1:], extended)


def same(first: Node, second: Node) -> bool:
    """The same code, but for spacing and outer parentheses."""
    return "".join(syntax.text(unwrapped(first)).split()) == "".join(syntax.text(unwrapped(second)).split())


def _standing_for(hole: Node, scope: Scope, bound: Bound, place: Node) -> str:
    value = bound[_name_of(hole)]
    if hole.type == "expression_statement":
        return scope.text(value) + ("" if value.type.endswith(("statement", "declaration")) else ";")
    return _fitted(scope.text(value), value, place)


def _fitted(text: str, value: Node, place: Node) -> str:
    """`text`, which reads as `value` does, made safe to stand where `place` stands."""
    parent = place.parent
    if parent is None or parent.type == "assignment_expression":
        return text
    is_postfixed = parent.type in _POSTFIXED
    is_operand = is_postfixed or parent.type in _COMPOUND or parent.type in _PREFIXED
    is_signed = text.startswith(("-", "+")) and parent.type in _PREFIXED
    if (is_operand and value.type in _COMPOUND) or (is_postfixed and value.type in _PREFIXED) or is_signed:
        return f"({text})"
    return text
