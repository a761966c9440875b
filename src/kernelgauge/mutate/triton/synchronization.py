"""Programs that share memory: atomics, barriers, and buffers that must start as zeros."""

import ast
from collections.abc import Iterator

from kernelgauge.mutate.triton.rule import Rule, on_calls, rewritten, text
from kernelgauge.mutate.triton.scope import ATOMICS, Scope, argument

_JOINS = {
    "atomic_add": "{old} + {new}",
    "atomic_max": "{tl}.maximum({old}, {new})",
    "atomic_min": "{tl}.minimum({old}, {new})",
}
_UNWRITTEN = {".zeros": "empty", ".zeros_like": "empty_like", ".new_zeros": "new_empty"}


def _is_statement(scope: Scope, call: ast.Call) -> bool:
    return isinstance(scope.file.parents[call], ast.Expr)


def _stored(scope: Scope, call: ast.Call, form: str) -> Iterator[str]:
    pointer, value, mask = argument(call, 0, "pointer"), argument(call, 1, "val"), scope.mask_of(call)
    if pointer and value and _is_statement(scope, call):
        masked = f", mask={text(mask)}" if mask else ""
        new = form.format(tl=scope.tl, old=f"{scope.tl}.load({text(pointer)}{masked})", new=text(value))
        yield f"{scope.tl}.store({text(pointer)}, {new}{masked})"


def _relaxed(scope: Scope, call: ast.Call) -> Iterator[str]:
    """Only an atomic that signals, as a lock or a ticket does, needs an order."""
    signals = not _is_statement(scope, call) or scope.called(call) == "atomic_xchg"
    order = argument(call, 3, "sem")
    if signals and not (order and "relaxed" in ast.unparse(order)):
        yield rewritten(call, (3, "sem", "'relaxed'"))


def _added(scope: Scope, call: ast.Call) -> Iterator[str]:
    pointer, value, mask = argument(call, 0, "pointer"), argument(call, 1, "value"), scope.mask_of(call)
    if pointer and value and scope.is_float(value) and not argument(call, 3, "boundary_check"):
        yield f"{scope.tl}.atomic_add({text(pointer)}, {text(value)}{f', mask={text(mask)}' if mask else ''})"


def _not_zeroed(scope: Scope, call: ast.Call) -> Iterator[str]:
    adds = any(Scope(scope.file, each).calls(*ATOMICS) for each in scope.file.kernels)
    if adds and isinstance(call.func, ast.Attribute) and call in scope.sources(scope.launches):
        yield rewritten(call, function=f"{text(call.func.value)}.{_UNWRITTEN[scope.called(call)]}")


RULES = [
    on_calls(
        "triton-atomic-to-store",
        "an atomic overwrites what other programs gave",
        _JOINS,
        lambda scope, call: _stored(scope, call, "{new}"),
    ),
    on_calls(
        "triton-atomic-split",
        "an atomic becomes a load and a store",
        _JOINS,
        lambda scope, call: _stored(scope, call, _JOINS[scope.called(call)]),
    ),
    on_calls("triton-atomic-relaxed", "a lock or a ticket no longer orders memory", [*ATOMICS, "atomic_cas"], _relaxed),
    on_calls("triton-store-to-atomic", "a store adds to whatever the buffer held", ["store"], _added),
    Rule(
        "triton-barrier-dropped",
        "a barrier is left out",
        ast.Expr,
        lambda scope, node: ["pass"] * (scope.called(node.value) == "debug_barrier"),
    ),
    on_calls(
        "triton-buffer-not-zeroed", "a buffer that atomics add to starts unwritten", _UNWRITTEN, _not_zeroed, "launch"
    ),
]
