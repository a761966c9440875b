"""Totals that many threads add to."""

from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import grouped, removed, renamed_call
from kernelgauge.mutate.flow import called, expression_of
from kernelgauge.mutate.idioms import is_shared
from kernelgauge.mutate.rule import CALL, FUNCTION, STATEMENT, Rule
from kernelgauge.mutate.scope import Scope, arguments_of, field, number, operator_of

_ZEROED = {"zeros": "empty", "zeros_like": "empty_like", "new_zeros": "new_empty"}


def _plain_add(scope: Scope, node: Node) -> Iterator[str]:
    if called(node) == "atomicAdd" and len(arguments := arguments_of(expression_of(node))) == 2:
        yield f"*{grouped(scope, arguments[0])} += {scope.text(arguments[1])};".removeprefix("*&")


def _unzeroed(scope: Scope, node: Node) -> Iterator[str | list[Edit]]:
    for call in scope.nodes if b"atomicAdd" in scope.unit.code else []:
        yield from renamed_call(_ZEROED)(scope, call)
        if call.type in STATEMENT and called(call) in ("cudaMemset", "cudaMemsetAsync", "zero_"):
            yield [syntax.replace(call, ";")]


def _clears_shared(scope: Scope, node: Node) -> bool:
    is_clearing = operator_of(node) == "=" and number(scope.text(field(node, "right"))) == 0
    return is_clearing and is_shared(scope, field(node, "left")) and "atomicAdd" in scope.code


RULES = [
    Rule("atomic-to-plain", "an atomicAdd becomes +=", STATEMENT, _plain_add),
    Rule("atomic-add-to-exchange", "an atomicAdd replaces the total", CALL, renamed_call({"atomicAdd": "atomicExch"})),
    Rule("unzeroed-shared-total", "a total in shared memory is not cleared first", STATEMENT, removed(_clears_shared)),
    Rule("unzeroed-output", "an output that is added to is not cleared first", FUNCTION, _unzeroed, "launch"),
]
