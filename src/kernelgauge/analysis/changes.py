"""A mutant's change as numbered lines with some around them, and its witness with all that it needs."""

import functools
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.devices.facts import NATURAL_ORDER
from kernelgauge.oracle.facts import INFINITE
from kernelgauge.run.records import Matrix, Mutant
from kernelgauge.trials.trial import Cell, Trial

_CONTEXT = 3  # lines on each side


class Line(NamedTuple):
    sign: str  # -, + or a space; ~ stands for lines that are left out
    number: int | None  # in the solution's file, or a library kernel's. An added line has none.
    text: str


def changed_lines(matrix: Matrix, mutant: Mutant) -> list[Line]:
    """Empty where a packed run lacks them."""
    plan, edits = matrix.plan, mutant.mutation.edits
    has_source = mutant.extension < len(plan.extensions) + len(plan.imported)
    source = plan.source(mutant.extension).text if has_source else ""
    first, lines = _hunks(source, edits) if source else (0, ())
    if not lines:
        return [Line(each[:1], None, each[2:]) for each in mutant.diff.splitlines()]
    shift = mutant.line - first if mutant.line and mutant.site is None else 0
    return [Line(sign, number and number + shift, text) for sign, number, text in lines]


def describe_trial(matrix: Matrix, trial: Trial, cell: Cell, *, with_order: bool) -> str:
    """Nearly every trial poisons memory, so that is said only where the failure may be due to it."""
    words = trial.recipe.describe(matrix.plan.sizes)
    if with_order and trial.conditions.order != NATURAL_ORDER:
        words += f", in {trial.conditions.order_label}"
    return words + ", with poisoned memory" * (trial.conditions.poison and is_not_finite(cell))


def is_not_finite(cell: Cell) -> bool:
    return any(each.largest == INFINITE for each in cell.comparisons)


@functools.lru_cache(maxsize=4096)  # the library's mutants come back in one problem after another
def _hunks(source: str, edits: tuple[Edit, ...]) -> tuple[int, tuple[Line, ...]]:
    """The line of the first edit, and the lines to show."""
    data = source.encode(errors="replace")
    old, shown, done = source.split("\n"), list[Line](), 0
    spans = _whole_lines(data, edits)
    for start, end, within in spans:
        first, before = data.count(b"\n", 0, start), data[start:end].decode().split("\n")
        shifted = [Edit(each.start - start, each.end - start, each.text) for each in within]
        after = syntax.apply(data[start:end], shifted).decode(errors="replace").split("\n")
        same = _alike(before, after)
        same_at_end = _alike(before[same:][::-1], after[same:][::-1])
        if before != after:
            first, last = first + same, first + len(before) - same_at_end
            shown += _between(old, done, first, after_a_change=bool(shown))
            shown += [Line("-", place + 1, old[place]) for place in range(first, last)]
            shown += [Line("+", None, each) for each in after[same : len(after) - same_at_end] if each.strip()]
            done = last
    shown += _unchanged(old, done, done + _CONTEXT) if shown else []
    margin = min((len(e.text) - len(e.text.lstrip()) for e in shown if e.number and e.text.strip()), default=0)
    lines = tuple(e._replace(text=e.text[:margin].lstrip() + e.text[margin:]) for e in shown)
    return data.count(b"\n", 0, spans[0][0]) + 1, lines


def _alike(first: Iterable[str], second: Iterable[str]) -> int:
    """How many lines they start with in common."""
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))))


def _whole_lines(data: bytes, edits: tuple[Edit, ...]) -> list[tuple[int, int, list[Edit]]]:
    """The stretches of lines that the edits touch, each with its edits."""
    spans: list[tuple[int, int, list[Edit]]] = []
    for edit in sorted(edits, key=lambda each: each.start):
        start, end = data.rfind(b"\n", 0, edit.start) + 1, (data + b"\n").find(b"\n", edit.end)
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1]), [*spans[-1][2], edit]
        else:
            spans.append((start, end, [edit]))
    return spans


def _between(old: list[str], start: int, end: int, *, after_a_change: bool) -> list[Line]:
    leading = _unchanged(old, max(start, end - _CONTEXT), end)
    if not after_a_change:
        return leading
    if end - start <= 2 * _CONTEXT + 1:
        return _unchanged(old, start, end)
    return [*_unchanged(old, start, start + _CONTEXT), Line("~", None, ""), *leading]


def _unchanged(old: list[str], start: int, end: int) -> list[Line]:
    return [Line(" ", number, text) for number, text in enumerate(old[start:end], start + 1)]
