"""How many tiles, vectors and blocks cover the data."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import grouped, removed
from kernelgauge.mutate.flow import neighbours
from kernelgauge.mutate.idioms import both, is_literal, is_size, named, on_indices, unless, varies
from kernelgauge.mutate.rule import BINARY, FOR, IF, Rule, rewrite
from kernelgauge.mutate.scope import Scope, field, operator_of, unwrapped

_LAUNCH = ("kernel_call_syntax",)
_VECTOR = re.compile(r"\b(float|half|int)[24]\b")
_WIDTH = named("[248]|16|sizeof.*")


def _round_down(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    """`(n + d - 1) / d` and `(n + 255) / 256` become `n / d`."""
    dividend, divisor = unwrapped(field(node, "left")), scope.text(unwrapped(field(node, "right")))
    if operator_of(node) != "/" or not on_indices(scope, node):
        return
    if operator_of(dividend) == "-" and scope.text(field(dividend, "right")) == "1":
        dividend, added = unwrapped(field(dividend, "left")), divisor
    else:
        added = str(int(divisor) - 1) if divisor.isdigit() else f"{divisor} - 1"
    if operator_of(dividend) == "+" and scope.text(unwrapped(field(dividend, "right"))) == added:
        yield [syntax.replace(field(node, "left"), grouped(scope, field(dividend, "left")))]


def _is_dim3(scope: Scope, node: Node) -> bool:
    text = scope.text(node)
    return "dim3" in text or bool(re.search(rf"dim3\b[^;]*\b{re.escape(text)}\b", scope.text(scope.function.body)))


def _grid_of(launch: Node) -> Node:
    return launch.named_children[0] if launch.named_children else launch


def _one_block_fewer(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    grid = _grid_of(node)
    if not _is_dim3(scope, grid):
        yield [syntax.replace(grid, f"{grouped(scope, grid)} - 1")]
    elif scope.variable(grid):
        name = scope.text(grid)
        yield [syntax.replace(grid, f"dim3({name}.x - 1, {name}.y, {name}.z)")]


def _one_row_of_blocks(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    grid = _grid_of(node)
    variable, name = scope.variable(grid), scope.text(grid)
    if variable and variable.type == "dim3" and (used := re.findall(rb"blockIdx\.([yz])", scope.unit.code)):
        yield [syntax.replace(grid, f"dim3({name}.x, {name}.y)" if b"z" in used else f"dim3({name}.x)")]


def _capped_grid(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    grid = _grid_of(node)
    if not _is_dim3(scope, grid) and not is_literal(scope, grid) and b"gridDim" not in scope.unit.code:
        yield [syntax.replace(grid, f"(132 > {grouped(scope, grid)} ? {grouped(scope, grid)} : 132)")]


def _half_block(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    """Not where the kernel fits its steps to the block that it finds."""
    for block in [] if re.search(rb"\+=[^;]*blockDim|gridDim", scope.unit.code) else node.named_children[1:2]:
        if not _is_dim3(scope, block) and scope.text(block) != "1":
            yield [syntax.replace(block, f"{grouped(scope, block)} / 2")]


def _has_vectors(scope: Scope, node: Node) -> bool:
    return bool(_VECTOR.search(scope.code))


def _is_vector_tail(scope: Scope, node: Node) -> bool:
    """Scalar code that is the alternative to vector code, or a scalar loop that follows it."""
    if not _has_vectors(scope, node) or _VECTOR.search(scope.text(node)) or "[" not in scope.text(node):
        return False
    if node.parent and node.parent.type == "else_clause" and node.parent.parent:
        return bool(_VECTOR.search(scope.text(field(node.parent.parent, "consequence"))))
    before = neighbours(node)[0]
    return node.type in FOR and bool(
        before and before[-1].type in (*FOR, *IF) and _VECTOR.search(scope.text(before[-1]))
    )


RULES = [
    Rule("floor-tile-count", "a count of tiles is rounded down", BINARY, _round_down),
    Rule(
        "drop-vector-tail",
        "the elements after the last whole vector are left out",
        ("compound_statement", *FOR, *IF),
        removed(_is_vector_tail),
    ).at_most(2),
    rewrite(
        "guard-first-component",
        "a vector's guard tests its first element alone",
        {"$i + 4 <= $n": "$i < $n"},
        _has_vectors,
    ),
    rewrite(
        "round-up-vector-count",
        "a last, partial vector is taken for a whole one",
        {"$n / 4": "($n + 3) / 4"},
        both(_has_vectors, on_indices),
        n=is_size,
    ),
    rewrite(
        "assume-alignment",
        "vectors are used without the test that the data is aligned for them",
        {"$n % $by == 0": "true", "($n & $low) == 0": "true"},
        _has_vectors,
        by=_WIDTH,
        low=named("3|15"),
        n=unless(varies),
    ).at_most(2),
    Rule("floor-grid-size", "the grid's size is rounded down", BINARY, _round_down, "launch"),
    Rule("skip-last-block", "the grid is one block short", _LAUNCH, _one_block_fewer, "launch"),
    Rule("drop-grid-axis", "the grid's last axis is left out", _LAUNCH, _one_row_of_blocks, "launch"),
    Rule(
        "cap-grid",
        "the grid is capped at 132 blocks, one for each SM, with no loop over the rest",
        _LAUNCH,
        _capped_grid,
        "launch",
    ),
    Rule("halve-block", "a block has half the threads that the kernel or grid assumes", _LAUNCH, _half_block, "launch"),
]
