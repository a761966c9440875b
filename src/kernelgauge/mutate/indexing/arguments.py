"""A launch whose arguments or axes are mixed up."""

import re
from collections.abc import Iterator
from itertools import pairwise

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import exchanged
from kernelgauge.mutate.rule import CALL, FUNCTION, Change, Rule, Test
from kernelgauge.mutate.scope import Scope, arguments_of, callee_of


def _is_launch(node: Node) -> bool:
    return any(child.type == "kernel_call_syntax" for child in node.children)


def _swapped_arguments(when: Test) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[list[Edit]]:
        for first, second in pairwise(arguments_of(node) if _is_launch(node) else []):
            if when(scope, first) and when(scope, second):
                yield exchanged(scope, first, second)

    return change


def _is_size(scope: Scope, node: Node) -> bool:
    variable = scope.variable(node)
    return (variable.kind, variable.form) == ("int", "value") if variable else callee_of(node) == "size"


def _is_scalar(scope: Scope, node: Node) -> bool:
    variable = scope.variable(node)
    return bool(variable and variable.type in ("float", "double") and variable.form == "value")


def _wrong_dimension(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    """Anywhere in a function that launches, since a size reaches both the grid and the arguments."""
    for call in scope.nodes:
        if callee_of(call) == "size" and len(arguments := arguments_of(call)) == 1:
            is_check = any("CHECK" in callee_of(each) for each in syntax.ancestors(call))
            if re.fullmatch("[1-9]", scope.text(arguments[0])) and not is_check:
                yield [syntax.replace(arguments[0], str(int(scope.text(arguments[0])) - 1))]


def _swap_launch_axes(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    owner = next((each for each in syntax.ancestors(node) if each.type in ("declaration", *CALL)), node)
    axes = [child for child in node.named_children if child.type != "comment"]
    if "dim3" in (callee_of(owner), syntax.text(owner.child_by_field_name("type"))) and len(axes) > 1:
        yield exchanged(scope, axes[0], axes[1])


RULES = [
    Rule(
        "swap-size-arguments",
        "two sizes are passed to a kernel in the wrong order",
        CALL,
        _swapped_arguments(_is_size),
        "launch",
    ),
    Rule(
        "swap-scalar-arguments",
        "two settings are passed to a kernel in the wrong order",
        CALL,
        _swapped_arguments(_is_scalar),
        "launch",
    ),
    Rule(
        "wrong-dimension",
        "a size is read from the dimension before",
        FUNCTION,
        _wrong_dimension,
        "launch",
    ).at_most(1),
    Rule(
        "swap-launch-axes",
        "a dim3's x and y are swapped",
        ("argument_list", "initializer_list", "parameter_list"),
        _swap_launch_axes,
        "launch",
    ),
]
