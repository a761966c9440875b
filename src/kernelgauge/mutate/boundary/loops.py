"""Loops that miss a trip."""

from collections.abc import Callable, Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import grouped
from kernelgauge.mutate.flow import Loop, counted
from kernelgauge.mutate.idioms import comparing_indices, is_literal, of_thread
from kernelgauge.mutate.rule import FOR, Change, Rule
from kernelgauge.mutate.scope import Scope, field, operator_of


def _skip_first(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    declarator = field(field(node, "initializer"), "declarator")
    start, update = declarator.child_by_field_name("value"), field(node, "update")
    if start and operator_of(update) in ("++", "+="):
        step = "1" if operator_of(update) == "++" else grouped(scope, field(update, "right"))
        yield [syntax.replace(start, step if scope.text(start) == "0" else f"{scope.text(start)} + {step}")]


def _skip_last(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    condition = field(node, "condition")
    if operator_of(condition) in ("<", "<=") and comparing_indices(scope, condition):
        limit = field(condition, "right")
        yield [syntax.replace(limit, f"{grouped(scope, limit)} - 1")]


def _stop_halving_early(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    condition = field(node, "condition")
    limit = field(condition, "right")
    if operator_of(field(node, "update")) in (">>=", "/=") and scope.text(limit).isdigit():
        yield [syntax.replace(limit, str(max(1, 2 * int(scope.text(limit)))))]


def _on_loop(change: Callable[[Scope, Loop], Edit | None]) -> Change:
    return lambda scope, node: [[edit]] if (loop := counted(node)) and (edit := change(scope, loop)) else []


def _start_halving_late(scope: Scope, loop: Loop) -> Edit | None:
    halves = loop.update in (">>=", "/=") and not is_literal(scope, loop.start)  # a literal is halve-warp-size's
    return syntax.replace(loop.start, f"{grouped(scope, loop.start)} / 2") if halves else None


def _quarter(scope: Scope, loop: Loop) -> Edit | None:
    new = {">>=": "2", "<<=": "2", "/=": "4", "*=": "4"}.get(loop.update)
    return syntax.replace(loop.step, new) if new and loop.step else None


def _start_doubling_late(scope: Scope, loop: Loop) -> Edit | None:
    return syntax.replace(loop.start, "2") if loop.update in ("<<=", "*=") and scope.text(loop.start) == "1" else None


def _stop_doubling_early(scope: Scope, loop: Loop) -> Edit | None:
    return syntax.replace(loop.limit, f"{grouped(scope, loop.limit)} / 2") if loop.update in ("<<=", "*=") else None


def _double_step(scope: Scope, loop: Loop) -> Edit | None:
    return syntax.replace(loop.step, f"2 * {grouped(scope, loop.step)}") if loop.is_strided and loop.step else None


def _one_trip(scope: Scope, loop: Loop) -> Edit | None:
    """As if each thread had at most one element."""
    if loop.is_strided and of_thread(scope, loop.start):
        return syntax.replace(field(loop.node, "update"), f"{loop.counter} = {scope.text(loop.limit)}")
    return None


def _skip_partial_tile(scope: Scope, loop: Loop) -> Edit | None:
    if (
        loop.is_strided
        and loop.step
        and not of_thread(scope, loop.start)
        and scope.sources(loop.limit) & set(scope.sizes())
    ):
        return syntax.replace(
            field(loop.node, "condition"), f"{loop.counter} + {grouped(scope, loop.step)} <= {scope.text(loop.limit)}"
        )
    return None


RULES = [
    Rule("skip-first-trip", "a loop starts one step late", FOR, _skip_first),
    Rule("skip-last-element", "a loop ends one element early", FOR, _skip_last),
    Rule("skip-partial-tile", "a loop over tiles leaves out a last, partial one", FOR, _on_loop(_skip_partial_tile)),
    Rule("double-step", "a strided loop takes steps twice as long", FOR, _on_loop(_double_step)).at_most(2),
    Rule("one-trip-only", "a thread handles its first element and no more", FOR, _on_loop(_one_trip)).at_most(2),
    Rule("skip-first-halving", "a tree reduction starts one level down", FOR, _on_loop(_start_halving_late)),
    Rule("skip-last-halving", "a tree reduction ends one level early", FOR, _stop_halving_early),
    Rule(
        "skip-alternate-levels",
        "a tree reduction or scan takes every other level",
        FOR,
        _on_loop(_quarter),
    ).at_most(2),
    Rule("skip-first-doubling", "a scan starts at distance 2", FOR, _on_loop(_start_doubling_late)),
    Rule("skip-last-doubling", "a scan ends one level early", FOR, _on_loop(_stop_doubling_early)),
]
