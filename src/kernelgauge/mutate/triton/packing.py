"""Two nibbles in a byte, or eight in a word."""

import ast
from collections.abc import Iterator

from kernelgauge.mutate.origins import NIBBLE_MASKS
from kernelgauge.mutate.triton.rule import Rule, number, text
from kernelgauge.mutate.triton.scope import Scope


def _on_data(scope: Scope, node: ast.AST, operator: type[ast.operator]) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, operator) and scope.is_float(node)


def _masks_nibble(scope: Scope, node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp) and number(node.right) in NIBBLE_MASKS and _on_data(scope, node, ast.BitAnd)


def is_nibble(scope: Scope, node: ast.AST) -> bool:
    """The high nibble of a byte needs no mask."""
    is_high = isinstance(node, ast.BinOp) and number(node.right) == 4 and _on_data(scope, node, ast.RShift)
    return is_high or _masks_nibble(scope, node)


def _swapped(scope: Scope, node: ast.BinOp) -> Iterator[str | dict[ast.expr, str]]:
    if not _on_data(scope, node, ast.RShift):
        return
    parent = scope.file.parents[node]
    high = parent if isinstance(parent, ast.BinOp) and _masks_nibble(scope, parent) else node
    if number(node.right) == 4:
        masked = (each for each in scope.nodes if isinstance(each, ast.BinOp) and _masks_nibble(scope, each))
        if lows := [each for each in masked if text(each.left) == text(node.left)]:
            low = min(lows, key=lambda each: abs(each.lineno - node.lineno))
            yield {low: text(high), high: text(low)}
    elif high is parent and number(node.right) is None:
        yield f"{text(node.left)} >> ({text(node.right)} ^ 4)"


def _packed_swapped(scope: Scope, node: ast.BinOp) -> Iterator[str]:
    for low, high in ((node.left, node.right), (node.right, node.left)) if _on_data(scope, node, ast.BitOr) else ():
        match high:
            case ast.BinOp(value, ast.LShift(), ast.Constant(4)):
                yield f"({text(low)} << 4) | ({text(value)} & 15)"


def _unshifted(scope: Scope, node: ast.BinOp) -> Iterator[str]:
    if isinstance(node.op, ast.RShift) and number(node.right) is not None:  # a block of shifts sets the shape
        if _masks_nibble(scope, scope.file.parents[node]):
            yield text(node.left)
        elif is_nibble(scope, node):
            yield f"{text(node.left)} & 15"


def _unmasked(scope: Scope, node: ast.BinOp) -> Iterator[str]:
    if _masks_nibble(scope, node) and not _on_data(scope, node.left, ast.RShift):
        yield text(node.left)


def _signed(scope: Scope, node: ast.BinOp) -> Iterator[str]:
    """Not one that is merged into other bits, or whose sign is being extended already."""
    parent = scope.file.parents[node]
    is_merged = isinstance(parent, ast.BinOp) and isinstance(parent.op, (ast.BitOr, ast.BitXor, ast.LShift))
    if _masks_nibble(scope, node) and number(node.right) == 15 and not is_merged:
        yield f"({text(node)}.to({scope.tl}.int32) ^ 8) - 8"


RULES = [
    Rule("triton-nibbles-swapped", "a byte's two nibbles are read in the wrong order", ast.BinOp, _swapped, limit=2),
    Rule(
        "triton-nibbles-packed-swapped",
        "two nibbles are packed in the wrong order",
        ast.BinOp,
        _packed_swapped,
        limit=2,
    ),
    Rule("triton-nibble-unshifted", "the first nibble is read in place of a later one", ast.BinOp, _unshifted, limit=2),
    Rule("triton-nibble-unmasked", "a low nibble keeps the bits above it", ast.BinOp, _unmasked, limit=2),
    Rule("triton-nibble-signed", "a nibble of 0 to 15 is read as -8 to 7", ast.BinOp, _signed, limit=2),
]
