"""Take other people's source out of a run, and put the problems back."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from kernelgauge import bundled
from kernelgauge.base import cache
from kernelgauge.base.errors import InputError
from kernelgauge.base.files import read_text
from kernelgauge.build.artifacts import Extension
from kernelgauge.build.syntax import Edit
from kernelgauge.run.records import Audited, Matrix, Mutant, Subject, Withheld
from kernelgauge.task.code import Code
from kernelgauge.task.task import source_hash
from kernelgauge.trials.trial import Cell

_PLACE = "\0the problem\0"  # in a grafted solution. No Python file holds a NUL.
_SHORTEST_QUOTE = 16  # a shorter line, such as `return x`, is nobody's


def problem_hash(audited: Audited) -> str:
    return audited.withheld.source_hash if audited.withheld else source_hash(audited.subject.problem.source)


def withhold(matrix: Matrix) -> Matrix:
    """A copy with no problem, and with no solution but ours. Messages lose the lines that they quote of either."""
    audited = matrix.audited
    if audited.withheld:
        return matrix
    problem, solution = audited.subject.problem, audited.subject.code.source
    ours = _our_part(audited)
    scrub = _scrubber(problem.source, *([solution, *_other_sources(matrix)] if ours is None else []))
    workloads = tuple(replace(each, facts="{}") for each in problem.workloads)
    blank: dict[str, Any] = {"source": "", "path": "", "files": (), "facts": "{}", "workloads": workloads}
    subject = Subject(replace(problem, reference=problem.reference and Code(""), **blank), ours or "")
    audited = replace(
        audited,
        subject=subject,
        refusal=scrub(audited.refusal),
        checkers={name: replace(each, refusal=scrub(each.refusal)) for name, each in audited.checkers.items()},
        withheld=Withheld(_digest(problem.source), source_hash(problem.source), solution=ours is None),
    )
    if tested := audited.tested:  # a failure's message quotes the test
        audited.tested = replace(
            tested, left_out={test: why.partition(":")[0] for test, why in tested.left_out.items()}
        )
    mutants = [replace(each, detail=scrub(each.detail) or "") for each in matrix.mutants]
    if ours is None:
        emptied = [Extension("", "", language=each.language) for each in matrix.plan.extensions]
        audited.plan = audited.plan and replace(
            audited.plan, extensions=emptied, imported=[replace(each, text="") for each in matrix.plan.imported]
        )
        mutants = list(map(_without_change, mutants))

    def scrubbed(cell: Cell) -> Cell:
        seen = cell.observation
        return replace(cell, observation=replace(seen, error=scrub(seen.error))) if seen.error else cell

    baselines = {
        index: replace(each, invalid=scrub(each.invalid), cell=each.cell and scrubbed(each.cell))
        for index, each in matrix.baselines.items()
    }
    cells = {key: {i: list(map(scrubbed, each)) for i, each in row.items()} for key, row in matrix.cells.items()}
    return Matrix(audited, baselines, mutants, cells)


def needs_problem_file(audited: Audited) -> bool:
    return bool(audited.withheld and audited.withheld.digest not in _bundled_problems())


class Problems:
    """The bundled problems and those at some paths, known by their text, whatever their files are called."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._texts = dict(_bundled_problems())
        for path in paths:
            if not path.is_dir():
                self._texts |= _by_digest([read_text(path, "problem")])
            else:
                self._texts |= _by_digest([_text_or_nothing(file) for file in path.rglob("*.py") if file.is_file()])

    def can_restore(self, audited: Audited) -> bool:
        return not audited.withheld or (audited.withheld.digest in self._texts and not audited.withheld.solution)

    def restore(self, audited: Audited) -> Audited:
        """As it was audited, to the byte: mutants' ids depend on it."""
        problem, withheld = audited.subject.problem, audited.withheld
        if not withheld:
            return audited
        if withheld.solution:
            raise InputError(
                f"A packed run holds no solution that a user brought, as {problem.name}'s was. "
                "Name the folder that `audit` wrote."
            )
        if (source := self._texts.get(withheld.digest)) is None:
            if not self._paths:
                raise InputError(
                    f"A packed run holds no problem's source, and this needs {problem.name}. "
                    "Add --problems with its file or a folder above it, such as a KernelBench checkout."
                )
            raise InputError(
                f"No file in {', '.join(map(str, self._paths))} has the exact text that {problem.name} was audited "
                "with. Give --problems that version of it."
            )
        subject = Subject(replace(problem, source=source), audited.subject.code.source.replace(_PLACE, source.rstrip()))
        return replace(audited, subject=subject, withheld=None)


def _our_part(audited: Audited) -> str | None:
    """None if the solution is someone else's."""
    problem, solution = audited.subject.problem.source.rstrip(), audited.subject.solution
    if not isinstance(solution, str):
        return None
    if audited.graft and problem and problem in solution:
        return solution.replace(problem, _PLACE)
    return solution if not solution or solution in _bundled_solutions() else None


def _other_sources(matrix: Matrix) -> list[str]:
    subject, reference = matrix.audited.subject, matrix.audited.subject.problem.reference
    carried = [text for _, text in (*subject.problem.files, *subject.code.files)]
    return [reference.source if reference else "", *carried, *(each.text for each in matrix.plan.imported)]


def _without_change(mutant: Mutant) -> Mutant:
    edits = tuple(Edit(each.start, each.end, "") for each in mutant.mutation.edits)
    detail = "" if mutant.stage == "not_compiled" else mutant.detail  # a compiler quotes the changed line
    return replace(mutant, mutation=replace(mutant.mutation, edits=edits), diff="", detail=detail)


def _scrubber(*sources: str) -> Callable[[str | None], str | None]:
    lines = {form for text in sources for line in text.split("\n") for form in (line.strip(), " ".join(line.split()))}
    quotable = sorted((each for each in lines if len(each) >= _SHORTEST_QUOTE), key=lambda each: (-len(each), each))

    @functools.cache
    def scrub(message: str | None) -> str | None:
        return message and functools.reduce(lambda text, line: text.replace(line, "[source]"), quotable, message)

    return scrub


@functools.cache
def _bundled_problems() -> dict[str, str]:
    return _by_digest([read_text(file, "problem") for file in bundled.problems()])


@functools.cache
def _bundled_solutions() -> set[str]:
    return {read_text(file, "solution") for file in bundled.SOLUTIONS.glob("*.py")}


def _text_or_nothing(file: Path) -> str:
    """A checkout holds other files too, and none of them need be readable."""
    try:
        return read_text(file, "problem")
    except InputError:
        return ""


def _by_digest(texts: list[str]) -> dict[str, str]:
    return {_digest(each): each for each in texts}


def _digest(source: str) -> str:
    return cache.digest(source.encode(errors="replace"))
