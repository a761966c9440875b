"""The right arithmetic on the wrong element."""

import re
from collections.abc import Iterator
from itertools import pairwise

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.rule import (
    BINARY,
    CALL,
    SUBSCRIPT,
    Change,
    Rule,
    grouped,
    index_of,
    is_read,
    on_indices,
    operator,
    renamed_call,
)
from kernelgauge.mutate.scope import Scope, arguments_of, callee_of, field, operator_of

_MEMBER = ("field_expression",)
_HALF_WARP = {"32": "16", "warpSize": "16", "31": "15", "16": "8"}


def _other_axis(builtin: str) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[str]:
        owner, _, axis = scope.text(node).partition(".")
        used = set(re.findall(rf"{builtin}\.([xyz])", scope.text(scope.function.body)))
        if owner == builtin and (others := sorted(used - {axis})):
            yield f"{builtin}.{others[0]}"

    return change


def _block_dim_to_grid_dim(scope: Scope, node: Node) -> Iterator[str]:
    if scope.text(node).startswith("blockDim."):
        yield scope.text(node).replace("blockDim", "gridDim")


def _drop_offset(scope: Scope, node: Node) -> Iterator[str]:
    if operator_of(node) == "+" and on_indices(scope, node):
        start = node
        while start.type in BINARY:
            start = field(start, "left")
        is_pointer = start.type == "identifier" and (variable := scope.variable(start)) and variable.form != "value"
        yield from (scope.text(field(node, side)) for side in (["left"] if is_pointer else ["left", "right"]))


def _next_element(*, shared: bool) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[list[Edit]]:
        variable, index = scope.variable(node), index_of(node)
        if variable and is_read(node) and (variable.shared if shared else variable.form == "pointer"):
            is_sum = index.type != "binary_expression" or operator_of(index) in ("+", "-", "*")
            plain = is_sum and index.type != "conditional_expression"
            yield [syntax.replace(index, f"{scope.text(index) if plain else grouped(scope, index)} + 1")]

    return change


def _transpose(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    inner = field(node, "argument")
    if inner.type in SUBSCRIPT:
        row, column = index_of(inner), index_of(node)
        yield [syntax.replace(row, scope.text(column)), syntax.replace(column, scope.text(row))]


def _wrong_stride(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    """The size that is declared next to the right one is the one that gets typed by mistake."""
    sizes = [
        name for name, each in scope.variables.items() if each.parameter and (each.kind, each.form) == ("int", "value")
    ]
    for side in (field(node, "right"), field(node, "left")):
        if operator_of(node) == "*" and on_indices(scope, node) and scope.text(side) in sizes and len(sizes) > 1:
            place = sizes.index(scope.text(side))
            yield [syntax.replace(side, sizes[place - 1 if place else 1])]
            return


def _half_warp(scope: Scope, node: Node) -> Iterator[str]:
    in_warp_code = "__shfl" in scope.text(scope.function.body)
    is_size = any(each.type == "array_declarator" for each in syntax.ancestors(node))
    if scope.text(node) in _HALF_WARP and in_warp_code and not is_size:
        yield _HALF_WARP[scope.text(node)]


def _swap_size_arguments(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    if any(child.type == "kernel_call_syntax" for child in node.children):
        for first, second in pairwise(arguments_of(node)):
            if all(_is_size(scope, each) for each in (first, second)):
                yield [syntax.replace(first, scope.text(second)), syntax.replace(second, scope.text(first))]


def _is_size(scope: Scope, node: Node) -> bool:
    variable = scope.variable(node)
    return (variable.kind, variable.form) == ("int", "value") if variable else callee_of(node) == "size"


def _swap_launch_axes(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    owner = next((each for each in syntax.ancestors(node) if each.type in ("declaration", *CALL)), node)
    axes = [child for child in node.named_children if child.type != "comment"]
    if "dim3" in (callee_of(owner), syntax.text(owner.child_by_field_name("type"))) and len(axes) > 1:
        yield [syntax.replace(axes[0], scope.text(axes[1])), syntax.replace(axes[1], scope.text(axes[0]))]


RULES = [
    Rule("swap-thread-axis", "threadIdx is read along another axis", _MEMBER, _other_axis("threadIdx")),
    Rule("swap-block-axis", "blockIdx is read along another axis", _MEMBER, _other_axis("blockIdx")),
    Rule("block-dim-to-grid-dim", "blockDim becomes gridDim", _MEMBER, _block_dim_to_grid_dim),
    Rule(
        "drop-offset",
        "an index i + j loses one of its terms",
        BINARY,
        _drop_offset,
    ),
    Rule("wrong-stride", "an index is scaled by a neighbouring size", BINARY, _wrong_stride),
    Rule("divide-to-modulo", "i / n becomes i % n", BINARY, operator({"/": "%"}, on_indices)),
    Rule("modulo-to-divide", "i % n becomes i / n", BINARY, operator({"%": "/"}, on_indices)),
    Rule("load-next-element", "a load from global memory is off by one", SUBSCRIPT, _next_element(shared=False)),
    Rule("load-next-shared", "a load from shared memory is off by one", SUBSCRIPT, _next_element(shared=True)),
    Rule("transpose-subscripts", "tile[i][j] becomes tile[j][i]", SUBSCRIPT, _transpose),
    Rule("halve-warp-size", "warp code assumes 16 lanes", ("number_literal", "identifier"), _half_warp),
    Rule(
        "shuffle-wrong-way",
        "a shuffle reads from lower lanes instead of higher, or the reverse",
        CALL,
        renamed_call({"__shfl_down_sync": "__shfl_up_sync", "__shfl_up_sync": "__shfl_down_sync"}),
    ),
    Rule(
        "swap-size-arguments",
        "two sizes are passed to a kernel in the wrong order",
        CALL,
        _swap_size_arguments,
        "launch",
    ),
    Rule(
        "swap-launch-axes",
        "a dim3's x and y are swapped",
        ("argument_list", "initializer_list", "parameter_list"),
        _swap_launch_axes,
        "launch",
    ),
]
