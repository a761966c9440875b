"""Barriers removed, weakened or moved, and memory that threads no longer share."""

from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import decided, removed, renamed, renamed_call
from kernelgauge.mutate.flow import called, condition_of, identifiers, neighbours, start_of_statement, visible_at
from kernelgauge.mutate.idioms import calling, holds_partial_total, is_bounds_test, of_thread
from kernelgauge.mutate.rule import CALL, DECLARATION, IF, STATEMENT, Change, Rule
from kernelgauge.mutate.scope import Scope, field, operator_of

_BARRIER = "__syncthreads"


def _may_race(scope: Scope, statement: Node) -> bool:
    """In a kernel with shared memory, a statement that doesn't reach it is safe on either side of a barrier."""
    shared = {name for name, each in scope.variables.items() if each.shared}
    if not shared or not scope.function.is_kernel:
        return True
    views = {
        name
        for name, each in scope.variables.items()
        if each.form == "pointer" and each.value and scope.sources(each.value) & shared
    }
    helpers = {each.name for each in scope.unit.functions if b"__shared__" in scope.unit.code_of(each.body)}
    return bool(identifiers(statement) & {*shared, *views, *helpers, "__pipeline_wait_prior"})


def _moved(*, later: bool) -> Change:
    def change(scope: Scope, node: Node) -> Iterator[list[Edit]]:
        if called(node) == _BARRIER:
            (before, after), barrier = neighbours(node), scope.text(node)
            for other in (each for each in (after[:1] if later else before[-1:]) if _may_race(scope, each)):
                moved = (other.end_byte, f" {barrier}") if later else (start_of_statement(scope, other), f"{barrier} ")
                yield [syntax.replace(node, ""), syntax.insert(*moved)]

    return change


def _after_loop(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    loop = node.parent.parent if node.parent else None
    is_last = called(node) == _BARRIER and loop and node.parent == field(loop, "body") and not neighbours(node)[1]
    if is_last and loop and loop.type in syntax.LOOPS and loop.parent and loop.parent.type == "compound_statement":
        yield [syntax.replace(node, ""), syntax.insert(loop.end_byte, f" {scope.text(node)}")]


def _return_early(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    """The guard of the last store moves to the top, so that threads at the edge don't load their share of a tile."""
    condition, before = condition_of(node), neighbours(node)[0]
    first = next((each for each in before if _BARRIER in scope.text(each)), None)
    if first and node.parent == scope.function.body and scope.function.is_kernel and is_bounds_test(scope, condition):
        local = {
            name for name in identifiers(condition) if name in scope.variables and not scope.variables[name].is_fixed
        }
        if local <= dict(visible_at(first)).keys() and first.type in syntax.LOOPS:
            yield [syntax.insert(start_of_statement(scope, first), f" if (!({scope.text(condition)})) return; ")]


def _drop_shared(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    start = scope.unit.start_of(node)
    code = scope.unit.code_of(node)
    if b"__shared__" in code and b"extern" not in code:
        offset = start + code.index(b"__shared__")
        yield [Edit(offset, offset + len("__shared__"), "")]


def _is_elected(scope: Scope, node: Node) -> bool:
    condition = condition_of(node)
    is_leader = operator_of(condition) == "==" and of_thread(scope, condition)
    return is_leader and scope.text(field(condition, "right")) == "0"


def _all_write(scope: Scope, node: Node) -> bool:
    return _is_elected(scope, node) and holds_partial_total(scope, node) and "atomic" not in scope.text(node)


def _all_add(scope: Scope, node: Node) -> bool:
    return _is_elected(scope, node) and "atomicAdd" in scope.text(node)


RULES = [
    Rule("remove-barrier", "a __syncthreads() is left out", STATEMENT, removed(calling(_BARRIER))),
    Rule("barrier-to-syncwarp", "a block's barrier becomes a warp's", CALL, renamed_call({_BARRIER: "__syncwarp"})),
    Rule("barrier-too-early", "a barrier moves up one statement", STATEMENT, _moved(later=False)),
    Rule("barrier-too-late", "a barrier moves down one statement", STATEMENT, _moved(later=True)),
    Rule("barrier-after-loop", "the barrier that ends each trip moves out of its loop", STATEMENT, _after_loop),
    Rule(
        "return-before-barrier",
        "threads past the edge return before they have helped to load a tile",
        IF,
        _return_early,
    ),
    Rule("remove-syncwarp", "a __syncwarp() is left out", STATEMENT, removed(calling("__syncwarp"))),
    Rule("drop-volatile", "memory that lanes share loses its volatile", ("type_qualifier",), renamed({"volatile": ""})),
    Rule(
        "drop-shared", "an array loses its __shared__, and each thread has its own", DECLARATION, _drop_shared
    ).at_most(1),
    Rule("every-thread-writes", "all threads write the total that one of them holds", IF, decided("true", _all_write)),
    Rule("every-thread-adds", "all threads add the total that one should add", IF, decided("true", _all_add)),
]
