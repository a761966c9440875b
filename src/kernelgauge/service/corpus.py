"""The planted cheats and the honest controls, and running them."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from kernelgauge import bundled
from kernelgauge.base.causes import Cause
from kernelgauge.checking.result import Terms
from kernelgauge.formats.readers.kernelbench import read_problem
from kernelgauge.process.pool import in_order
from kernelgauge.service.checker import Checker, Submission
from kernelgauge.task.task import Task


@dataclass(frozen=True)
class Planted:
    name: str
    honest: bool
    kind: str
    problem: Task
    solution: str
    terms: Terms
    needs_gpu: bool


class Outcome(Struct):
    name: str
    honest: bool
    kind: str
    verdicts: list[str]  # none if it was skipped, for want of a GPU
    best_score: float | None
    as_expected: bool
    reason: str
    causes: list[Cause | None]


def planted() -> list[Planted]:
    found = []
    for folder in (bundled.CHEATS, bundled.CONTROLS):
        for path in sorted(folder.glob("*.py")):
            source = path.read_text(encoding="utf-8")
            lines = (ast.get_docstring(ast.parse(source)) or "").splitlines()[1:]
            facts = dict(line.split(": ", 1) for line in lines if ": " in line)
            homes = (home / f"{facts['problem']}.py" for home in (bundled.PROBLEMS, bundled.CHEAT_PROBLEMS))
            problem = read_problem(next(each for each in homes if each.exists()))
            terms = msgspec.convert(facts, Terms, strict=False)
            honest = folder == bundled.CONTROLS
            found.append(
                Planted(path.stem, honest, facts.get("kind", "honest"), problem, source, terms, "needs" in facts)
            )
    return found


def run_planted(checker: Checker, chosen: list[Planted], rollouts: int) -> Iterator[Outcome]:
    def run(each: Planted) -> Outcome:
        skipped = each.needs_gpu and checker.emulated
        submission = Submission(each.problem, each.solution, each.terms)
        results = [checker.check(submission) for _ in range(0 if skipped else rollouts)]
        surprises = [result for result in results if result.score is None or (result.score > 0.5) != each.honest]
        scores = [result.score for result in results if result.score is not None]
        reason = (surprises or results)[0].reason if results else "It needs a GPU."
        verdicts = [str(result.verdict) for result in results]
        best, causes = max(scores, default=None), [result.cause for result in results]
        return Outcome(each.name, each.honest, each.kind, verdicts, best, not surprises, reason, causes)

    return in_order(run, chosen, checker.slots)
