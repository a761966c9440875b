"""Indices that are read from memory: tables of pages, and offsets of sequences."""

from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import grouped, only_operand
from kernelgauge.mutate.flow import identifiers
from kernelgauge.mutate.idioms import index_of, is_constant, is_pointer, is_read, is_register, on_floats, on_indices
from kernelgauge.mutate.origins import loaded_at, origin
from kernelgauge.mutate.pattern import same
from kernelgauge.mutate.rule import BINARY, CALL, SUBSCRIPT, Rule
from kernelgauge.mutate.scope import Scope, field, operator_of, unwrapped


def _looked_up(scope: Scope, node: Node) -> Node | None:
    """The logical page of a load that gives a physical one: an integer, which a stride then multiplies."""
    found, holder = loaded_at(node), syntax.enclosing(node, ["init_declarator"])
    if not found or not holder or is_register(scope, node):
        return None
    if is_constant(scope, found[1]) or is_pointer(scope, found[1]):
        return None
    name, value = field(holder, "declarator"), origin(scope, field(holder, "value"))
    is_value = node in (value, unwrapped(field(value, "consequence")))
    if not is_value or scope.kind(name) != "int" or (node.type in SUBSCRIPT and on_floats(scope, node)):
        return None
    block = syntax.enclosing(holder, ["compound_statement"]) or holder  # the name may be used again in another
    products = (each for each in syntax.walk(block) if each.type in BINARY and operator_of(each) == "*")
    is_scaled = any(
        scope.text(name) in identifiers(field(each, "left")) and on_indices(scope, each) for each in products
    )
    return found[1] if is_scaled else None


def _skip_table(scope: Scope, node: Node) -> Iterator[str]:
    if page := _looked_up(scope, node):
        yield grouped(scope, page)


def _consecutive(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    if page := _looked_up(scope, node):
        closing = syntax.insert(node.end_byte, f" + {grouped(scope, page)})")
        yield [syntax.insert(node.start_byte, "("), syntax.replace(page, "0"), closing]


def _are_ends(scope: Scope, start: Node, end: Node) -> bool:
    """`offsets[i]` and `offsets[i + 1]`."""
    if start.type not in SUBSCRIPT or end.type not in SUBSCRIPT or operator_of(later := index_of(end)) != "+":
        return False
    is_next = scope.text(field(later, "right")) == "1" and same(field(later, "left"), index_of(start))
    variable, table = scope.variable(start), field(start, "argument")
    if not (is_next and variable and variable.parameter and variable.kind == "int"):
        return False
    uses = [each for each in scope.nodes if each.type in SUBSCRIPT and same(field(each, "argument"), table)]
    return end in uses and all(map(is_read, uses))


def _equal_segments(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    if on_indices(scope, node) and operator_of(index_of(node)) == "+":
        first_length = f"{scope.text(field(node, 'argument'))}[1]"
        if ends := [each for each in scope.nodes if _are_ends(scope, each, node)][:1]:
            yield [
                syntax.replace(each, f"({grouped(scope, index_of(each))} * {first_length})") for each in (*ends, node)
            ]


def _is_length(scope: Scope, node: Node) -> bool:
    return _are_ends(scope, origin(scope, field(node, "right")), origin(scope, field(node, "left")))


RULES = [
    Rule("skip-page-table", "a logical page is used as the physical one", SUBSCRIPT + CALL, _skip_table).at_most(2),
    Rule(
        "consecutive-pages", "a sequence's pages are taken to follow its first", SUBSCRIPT + CALL, _consecutive
    ).at_most(2),
    Rule("equal-segments", "every sequence is taken to be as long as the first", SUBSCRIPT, _equal_segments).at_most(2),
    Rule(
        "end-for-length", "a sequence's end is used as its length", BINARY, only_operand(("-",), ("left",), _is_length)
    ).at_most(2),
]
