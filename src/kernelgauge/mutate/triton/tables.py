"""Indices that are read from memory: tables of pages, and offsets of sequences."""

import ast
from collections.abc import Iterator

from kernelgauge.mutate.triton.rule import Rule, number, on_calls, text
from kernelgauge.mutate.triton.scope import Scope, argument


def _address(scope: Scope, node: ast.AST) -> tuple[ast.expr, ast.expr] | None:
    """A load's address, as all but its last term, and that term."""
    if isinstance(node, ast.Call) and scope.called(node) == "load" and (pointer := argument(node, 0, "pointer")):
        match scope.origin(pointer):
            case ast.BinOp(start, ast.Add(), last):
                return start, last
    return None


def _looked_up(scope: Scope, call: ast.Call) -> tuple[str, str] | None:
    """The row and the logical page of a load that gives a physical one, which a stride then multiplies."""
    if call in scope.addresses and (found := _address(scope, call)) and scope.varies(found[1]):
        products = (each for each in scope.addresses if isinstance(each, ast.BinOp) and isinstance(each.op, ast.Mult))
        if any(call in (scope.origin(each.left), scope.origin(each.right)) for each in products):
            return text(found[0]), text(found[1])
    return None


def _table_skipped(scope: Scope, call: ast.Call) -> Iterator[str]:
    if found := _looked_up(scope, call):
        yield f"{text(call)} * 0 + {found[1]}"  # with the load's type and shape


def _consecutive(scope: Scope, call: ast.Call) -> Iterator[str]:
    if found := _looked_up(scope, call):
        yield f"{scope.tl}.load({found[0]}) + {found[1]}"


def _segment(scope: Scope, start: ast.AST, end: ast.AST) -> tuple[str, str] | None:
    """`offsets` and `i`, of loads from `offsets + i` and `offsets + i + 1`."""
    first, second = _address(scope, start), _address(scope, end)
    if first and second and number(second[1]) == 1 and start in scope.addresses:
        match second[0]:
            case ast.BinOp(table, ast.Add(), index) if (text(table), text(index)) == tuple(map(text, first)):
                return text(table), text(index)
    return None


def _equal_segments(scope: Scope, end: ast.Call) -> Iterator[dict[ast.expr, str]]:
    starts = [each for each in scope.calls("load") if each in scope.addresses]
    for start in sorted(starts, key=lambda each: abs(each.lineno - end.lineno)):
        if found := _segment(scope, start, end):
            length = f"{scope.tl}.load({found[0]} + 1)"
            yield {start: f"{found[1]} * {length}", end: f"({found[1]} + 1) * {length}"}
            return


def _end_for_length(scope: Scope, node: ast.BinOp) -> Iterator[str]:
    if isinstance(node.op, ast.Sub) and _segment(scope, scope.origin(node.right), scope.origin(node.left)):
        yield text(node.left)


RULES = [
    on_calls(
        "triton-page-table-skipped", "a logical page is used as the physical one", ["load"], _table_skipped
    ).at_most(2),
    on_calls(
        "triton-pages-consecutive", "a sequence's pages are taken to follow its first", ["load"], _consecutive
    ).at_most(2),
    on_calls(
        "triton-segments-equal", "every sequence is taken to be as long as the first", ["load"], _equal_segments
    ).at_most(2),
    Rule("triton-end-for-length", "a sequence's end is used as its length", ast.BinOp, _end_for_length, limit=2),
]
