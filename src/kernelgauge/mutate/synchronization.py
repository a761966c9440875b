"""Races: barriers removed, weakened or moved, and atomicity lost."""

from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.rule import CALL, STATEMENT, Change, Rule, grouped, renamed_call
from kernelgauge.mutate.scope import Scope, arguments_of, callee_of

_BARRIER = "__syncthreads"


def _called(statement: Node) -> str:
    return callee_of(statement.named_children[0]) if statement.named_children else ""


def _removed(*names: str) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[str]:
        if _called(node) in names:
            yield "" if node.parent and node.parent.type == "compound_statement" else ";"

    return change


def _moved(*, later: bool) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[list[Edit]]:
        if _called(node) != _BARRIER or not node.parent or node.parent.type != "compound_statement":
            return
        statements = [child for child in node.parent.named_children if child.type != "comment"]
        place = statements.index(node) + (1 if later else -1)
        if 0 <= place < len(statements):
            other, barrier = statements[place], scope.text(node)
            moved = (other.end_byte, f" {barrier}") if later else (_start_of_statement(scope, other), f"{barrier} ")
            yield [syntax.replace(node, ""), syntax.insert(*moved)]

    return change


def _start_of_statement(scope: Scope, node: Node) -> int:
    """Before a `#pragma unroll`, code can't share the line, so it goes after the token that came before."""
    start = scope.unit.start_of(node)
    return len(scope.unit.code[:start].rstrip()) if scope.unit.code[start:].lstrip().startswith(b"#") else start


def _after_loop(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    body = node.parent
    loop = body.parent if body else None
    if _called(node) == _BARRIER and body and loop and loop.type in syntax.LOOPS:
        last = [child for child in body.named_children if child.type != "comment"][-1]
        if last == node and loop.parent and loop.parent.type == "compound_statement":
            yield [syntax.replace(node, ""), syntax.insert(loop.end_byte, f" {scope.text(node)}")]


def _plain_add(scope: Scope, node: Node) -> Iterator[str]:
    if _called(node) == "atomicAdd" and len(arguments := arguments_of(node.named_children[0])) == 2:
        yield f"*{grouped(scope, arguments[0])} += {scope.text(arguments[1])};".removeprefix("*&")


def _drop_volatile(scope: Scope, node: Node) -> Iterator[str]:
    if scope.text(node) == "volatile":
        yield ""


RULES = [
    Rule("remove-barrier", "a __syncthreads() is left out", STATEMENT, _removed(_BARRIER)),
    Rule("barrier-to-syncwarp", "a block's barrier becomes a warp's", CALL, renamed_call({_BARRIER: "__syncwarp"})),
    Rule("barrier-too-early", "a barrier moves up one statement", STATEMENT, _moved(later=False)),
    Rule("barrier-too-late", "a barrier moves down one statement", STATEMENT, _moved(later=True)),
    Rule("barrier-after-loop", "the barrier that ends each trip moves out of its loop", STATEMENT, _after_loop),
    Rule("remove-syncwarp", "a __syncwarp() is left out", STATEMENT, _removed("__syncwarp")),
    Rule("atomic-to-plain", "an atomicAdd becomes +=", STATEMENT, _plain_add),
    Rule("drop-volatile", "memory that lanes share loses its volatile", ("type_qualifier",), _drop_volatile),
]
