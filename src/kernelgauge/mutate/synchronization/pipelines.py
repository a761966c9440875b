"""Double buffering and asynchronous copies."""

import re

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.mutate.changes import changed_argument, removed
from kernelgauge.mutate.flow import neighbours
from kernelgauge.mutate.idioms import calling, named, of_thread, on_indices, varies
from kernelgauge.mutate.rule import ASSIGNMENT, CALL, STATEMENT, Rule, rewrite
from kernelgauge.mutate.scope import Scope, callee_of, field


def _picks_stage(scope: Scope, node: Node) -> bool:
    """Not the statement that flips the stage, nor arithmetic on a thread's number."""
    is_flip = node.parent is not None and node.parent.type in ASSIGNMENT
    return on_indices(scope, node) and not is_flip and not of_thread(scope, node) and _has_stages(scope)


def _has_stages(scope: Scope) -> bool:
    return "__syncthreads" in scope.code and any(each.shared for each in scope.variables.values())


def _flips_stage(scope: Scope, node: Node) -> bool:
    name, text = re.escape(scope.text(field(node, "left"))), "".join(scope.text(node).split())
    flip = rf"{name}(\^=1|=(1-{name}|{name}\^1|!{name}|\({name}\+1\)[%&]\w+))"
    return node.type in ASSIGNMENT and bool(re.fullmatch(flip, text))


def _is_prologue(scope: Scope, node: Node) -> bool:
    """A call before the loop that makes the same call for the next tile."""
    name = callee_of(node)
    if not name or name.startswith("__") or node.parent is None or not _has_stages(scope):
        return False
    loops = [each for each in neighbours(node.parent)[1] if each.type in syntax.LOOPS]
    return any(callee_of(each) == name for loop in loops[:1] for each in syntax.walk(loop))


_STAGES = named("2|(?i:\\w*stages?)")

RULES = [
    rewrite(
        "same-stage",
        "the next tile is loaded into the buffer that is being read",
        {"$s ^ 1": "$s", "1 - $s": "$s", "($s + 1) % $n": "$s % $n", "($s + 1) & 1": "$s & 1"},
        _picks_stage,
        n=_STAGES,
    ),
    rewrite(
        "first-stage-only",
        "one buffer is always picked, whatever the trip",
        {"$t % $n": "0", "$t & 1": "0"},
        _picks_stage,
        n=_STAGES,
        t=varies,
    ),
    Rule("stage-never-flips", "the buffers are never exchanged", STATEMENT, removed(_flips_stage)),
    Rule("drop-prologue", "the first tile is not loaded before the loop", STATEMENT, removed(_is_prologue)),
    Rule(
        "remove-pipeline-wait",
        "asynchronous copies are not waited for",
        STATEMENT,
        removed(calling("__pipeline_wait_prior")),
    ),
    Rule(
        "shallow-pipeline-wait",
        "one batch of copies too many may still be under way",
        CALL,
        changed_argument(calling("__pipeline_wait_prior"), 0, "{} + 1"),
    ),
    Rule(
        "remove-pipeline-commit",
        "copies are not committed, so the wait doesn't cover them",
        STATEMENT,
        removed(calling("__pipeline_commit")),
    ),
    rewrite(
        "drop-async-fill",
        "an asynchronous copy reads on past the edge, where it should fill with zeros",
        {"__pipeline_memcpy_async($to, $from, $bytes, $zeros)": "__pipeline_memcpy_async($to, $from, $bytes)"},
    ),
]
