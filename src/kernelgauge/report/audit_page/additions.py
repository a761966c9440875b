"""For one problem, the few inputs that a checker should add, and the survivors that each would catch."""

from collections import Counter

from msgspec import Struct

from kernelgauge.analysis.changes import is_not_finite
from kernelgauge.analysis.faults import Fault
from kernelgauge.analysis.standalone import suite_literal
from kernelgauge.analysis.suggestions import as_python, suggest_tests
from kernelgauge.analysis.witness import errs, is_valid, is_within
from kernelgauge.devices.facts import NATURAL_ORDER
from kernelgauge.report.findings import Findings, Why, survives
from kernelgauge.run.records import Matrix
from kernelgauge.run.sources import problem_hash
from kernelgauge.trials.comparing import Compare
from kernelgauge.trials.suite import FORMAT_VERSION, ProblemSuite, Suite, SuiteInput
from kernelgauge.trials.trial import Cell

MOST_INPUTS = 5
_BEYOND_INPUTS: dict[Why | None, str] = {"race": "race", "memory": "memory", "uncompared": "uncompared"}


class Addition(Struct):
    label: str
    catches: list[str]  # survivors that no input before it does


class Additions(Struct):
    inputs: list[Addition]
    left: dict[str, int]  # the other survivors, by what they would take
    python: str = ""  # the end of a file that draws these inputs
    json: str = ""  # or a suite, for a format that such a file can't run
    paste: str = ""  # or tests, for a project's own


def additions(findings: Findings, matrix: Matrix, faults: list[Fault]) -> Additions | None:
    """For the report's own checker, with its comparison as it is. None if it has no survivor there."""
    checker, task = findings.checkers[0], matrix.audited.subject.problem
    verdicts = {each.mutant.id: findings.verdicts[matrix.name, each.mutant.id][0] for each in faults}
    missed = [each for each in faults if survives(verdicts[each.mutant.id]) and not each.is_pair]
    if not missed:
        return None
    if matrix.audited.tested:
        return _tests_to_add(findings, matrix, missed)
    compare = None if isinstance(checker, str) else checker.for_task(task).compare
    kills: dict[int, list[str]] = {}
    needs = {each.mutant.id: _BEYOND_INPUTS.get(verdicts[each.mutant.id][1]) for each in missed}
    for fault in (each for each in missed if not needs[each.mutant.id]):
        killing, needs[fault.mutant.id] = _killing_trials(findings, matrix, fault, compare)
        for index in killing:
            kills.setdefault(index, []).append(fault.mutant.id)
    trials, chosen = matrix.plan.trials, dict[int, list[str]]()
    # Among equals, the stated shape and weights ask the least of a harness.
    kills = dict(sorted(kills.items(), key=lambda each: (not is_within("fixed", trials[each[0]], matrix), each[0])))
    while len(chosen) < MOST_INPUTS and any(kills.values()):
        best = max(kills, key=lambda index: len(kills[index]))
        chosen[best] = kills[best]
        kills = {index: [each for each in ids if each not in chosen[best]] for index, ids in kills.items()}
    caught = {each for ids in chosen.values() for each in ids}
    found = Additions(
        [Addition(trials[index].recipe.describe(matrix.plan.sizes), ids) for index, ids in chosen.items()],
        dict(Counter(need or "more" for mutant, need in needs.items() if mutant not in caught).most_common()),
    )
    if chosen:
        inputs = [SuiteInput(trials[index].recipe) for index in chosen]
        suite = Suite(FORMAT_VERSION, {matrix.name: ProblemSuite(problem_hash(matrix.audited), inputs)})
        found.python, found.json = (suite_literal(suite), "") if task.format == "kernelbench" else ("", suite.as_json())
    return found


def _tests_to_add(findings: Findings, matrix: Matrix, missed: list[Fault]) -> Additions:
    tests, caught, inputs = suggest_tests(matrix, [each.mutant for each in missed]), set[str](), []
    for test in tests:
        inputs.append(Addition(test.input, [each for each in test.catches if each not in caught]))
        caught.update(test.catches)
    left = (findings.verdicts[matrix.name, e.mutant.id][0][1] for e in missed if e.mutant.id not in caught)
    needs = Counter("tolerance" if why == "tolerance" else _BEYOND_INPUTS.get(why, "more") for why in left)
    paste = "\n\n".join(f"# At the end of {file}:\n{code}" for file, code in as_python(tests).items())
    return Additions(inputs, dict(needs.most_common()), paste=paste)


def _killing_trials(
    findings: Findings, matrix: Matrix, fault: Fault, compare: Compare | None
) -> tuple[list[int], str | None]:
    """Those on which it fails with no help that a plain harness lacks. If there are none, what it would take.

    A real checker's comparison is not known, so there the measured bound stands in.
    """
    trials, baselines = matrix.plan.trials, matrix.baselines
    cells = {index: attempts[0] for index, attempts in matrix.cells[fault.mutant.id].items()}
    is_racing = fault.mutant.mutation.family == "synchronization"
    killing, needs = [], set[str]()
    for index, cell in cells.items():
        trial, baseline = trials[index], baselines[index]
        if not (baseline.cell and is_valid(baseline) and is_within(findings.contract, trial, matrix)):
            continue
        if not errs(cell, baseline):
            needs |= {"memory"} if cell.observation.stray_writes else set()
        elif trial.conditions.poison and is_not_finite(cell) and _may_read_poison(fault, cells):
            needs.add("memory")
        elif is_racing and trial.conditions.order != NATURAL_ORDER:
            needs.add("race")
        elif not compare or (compare.rejects(cell, baseline) and compare.rejects(baseline.cell, baseline) is False):
            killing.append(index)
        else:
            needs.add("tolerance")
    return killing, None if killing else next((each for each in ("tolerance", "race", "memory") if each in needs), None)


def _may_read_poison(fault: Fault, cells: dict[int, Cell]) -> bool:
    """Otherwise a NaN is of its own making, and any harness would see it.

    The first two trials are one input, without poison and with it.
    """
    has_nan = [is_not_finite(cells[index]) for index in (0, 1) if index in cells]
    return has_nan == [False, True] or fault.mutant.mutation.family in ("boundary", "indexing", "synchronization")
