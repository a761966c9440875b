"""A thread that mistakes its place in the grid."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.flow import assignments_in, counted
from kernelgauge.mutate.idioms import of_thread, on_floats
from kernelgauge.mutate.rule import FOR, MEMBER, Change, Rule, Test, anywhere
from kernelgauge.mutate.scope import Scope, field, operator_of


def _other_axis(builtin: str) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[str]:
        owner, _, axis = scope.text(node).partition(".")
        if owner == builtin and (others := sorted(set(re.findall(rf"{builtin}\.([xyz])", scope.code)) - {axis})):
            yield f"{builtin}.{others[0]}"

    return change


def _other_builtin(old: str, new: str, when: Test = anywhere) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[str]:
        if scope.text(node).startswith(f"{old}.") and when(scope, node):
            yield scope.text(node).replace(old, new)

    return change


def _repeats_matter(scope: Scope, node: Node) -> bool:
    """Not the step of a loop that only stores, which may visit an element twice and do no harm."""
    return not re.search(rf"\+=[^;]*{re.escape(scope.text(node))}", scope.code) or "atomicAdd" in scope.code


def _shared_start(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    loop = counted(node)
    if loop and loop.is_strided and of_thread(scope, loop.start) and scope.text(loop.start) != "0":
        yield [syntax.replace(loop.start, "0")]


def _unit_step(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    loop = counted(node)
    adds = any(operator_of(each) == "+=" and on_floats(scope, each) for each in assignments_in(field(node, "body")))
    if loop and loop.step and loop.is_strided and adds and of_thread(scope, loop.start):
        yield [syntax.replace(loop.step, "1")]


RULES = [
    Rule("swap-thread-axis", "threadIdx is read along another axis", MEMBER, _other_axis("threadIdx")),
    Rule("swap-block-axis", "blockIdx is read along another axis", MEMBER, _other_axis("blockIdx")),
    Rule("swap-dimension-axis", "blockDim is read along another axis", MEMBER, _other_axis("blockDim")).at_most(2),
    Rule("block-dim-to-grid-dim", "blockDim becomes gridDim", MEMBER, _other_builtin("blockDim", "gridDim")),
    Rule(
        "grid-dim-to-block-dim",
        "gridDim becomes blockDim",
        MEMBER,
        _other_builtin("gridDim", "blockDim", _repeats_matter),
    ),
    Rule(
        "thread-to-block-index", "threadIdx becomes blockIdx", MEMBER, _other_builtin("threadIdx", "blockIdx")
    ).at_most(1),
    Rule(
        "block-to-thread-index", "blockIdx becomes threadIdx", MEMBER, _other_builtin("blockIdx", "threadIdx")
    ).at_most(1),
    Rule("threads-start-together", "a loop that threads share out starts at 0 for all", FOR, _shared_start).at_most(2),
    Rule("threads-overlap", "a sum that threads share out steps by 1", FOR, _unit_step).at_most(2),
]
