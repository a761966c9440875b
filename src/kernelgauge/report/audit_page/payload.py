"""The data that the page's script draws from."""

from collections import defaultdict
from itertools import count

from kernelgauge.analysis.changes import changed_lines, describe_trial
from kernelgauge.analysis.faults import Fault
from kernelgauge.analysis.standalone import driver
from kernelgauge.analysis.witness import fails, is_valid
from kernelgauge.devices.facts import NATURAL_ORDER
from kernelgauge.mutate.catalogue import describe_rules
from kernelgauge.report.audit_page.additions import additions
from kernelgauge.report.findings import Findings, reasons_of
from kernelgauge.run.records import Matrix
from kernelgauge.run.sources import needs_problem_file
from kernelgauge.trials.comparing import Compare
from kernelgauge.trials.trial import Baseline, Cell


def payload_of(findings: Findings, run_name: str) -> dict[str, object]:
    texts: dict[str, int] = defaultdict(count().__next__)  # each is stored once: library mutants repeat
    problems = []
    for place, (matrix, faults) in enumerate(findings.faults):
        squares, packed = _Squares(findings, place), []
        for fault in faults:
            verdicts = [texts[why or how] for how, why in findings.verdicts[matrix.name, fault.mutant.id]]
            cells = [number for row, states in squares.of(fault).items() for number in (row, texts[states])]
            packed.append([fault.mutant.id, [texts[each] for each in _words(findings, matrix, fault)], verdicts, cells])
        inputs = [(texts[words], poisoned, texts[owners]) for words, poisoned, owners in squares.rows]
        withheld, added = matrix.audited.withheld, additions(findings, matrix, faults)
        lacks = "solution" if withheld and withheld.solution else "problem" * needs_problem_file(matrix.audited)
        mends = {e.mutant.id: mend.words for e in faults if (mend := findings.rows[matrix.name, e.mutant.id].mend)}
        problems.append(
            {
                "name": matrix.name,
                "mends": mends if matrix.audited.tested else None,
                "inputs": inputs,
                "faults": packed,
                "lacks": lacks,
                "additions": added,
            }
        )
    return {
        "run": run_name,
        "pool": ["--witness", "paper"] * (findings.witness == "paper"),
        "checkers": [{"name": e, "real": e not in findings.applied} for e in findings.names],
        "reasons": reasons_of(findings),
        "rules": {each["id"]: each["summary"] for each in describe_rules() if each["id"] in texts},
        "texts": list(texts),
        "problems": problems,
        "driver": driver(),
    }


def _words(findings: Findings, matrix: Matrix, fault: Fault) -> tuple[str, ...]:
    key, index = (matrix.name, fault.mutant.id), fault.pools[findings.witness, findings.contract]
    row, is_race = findings.rows[key], any(why == "race" for _, why in findings.verdicts[key])
    assert row.witness
    place = "/".join(filter(None, (row.layer, row.kernel))) or f"{row.module or ''} line {row.line}".strip() * bool(
        row.line
    )
    diff = "\n".join(f"{sign}{number or ''}\t{text}" for sign, number, text in changed_lines(matrix, fault.mutant))
    trial, cell = matrix.plan.trials[index], matrix.cells[fault.mutant.id][index][0]
    witness = describe_trial(matrix, trial, cell, with_order=is_race or row.family == "synchronization")
    if matrix.audited.tested:
        place, witness = f"{place}, line {row.line}" if row.kernel else place, row.witness.input
    return row.rule, row.second_rule or "", row.family, place, diff, witness, row.witness.failure


class _Squares:
    """One problem's kill matrix, for all the checkers at once. Trials that look alike to all of them share a row.

    A row has a digit for each checker: 1 if it tries that input, 0 if it doesn't, and 2 if it rejects the correct
    kernel there. So has a square: 1 if the output is right, 2 if it is wrong but passes, and 3 if it is rejected.
    """

    def __init__(self, findings: Findings, place: int) -> None:
        self._matrix = matrix = findings.faults[place][0]
        task, applied = matrix.audited.subject.problem, [findings.applied.get(each) for each in findings.names]
        compares = [None if isinstance(each, str) else each.for_task(task).compare for each in findings.checkers]
        self._compares = [each for i, each in enumerate(compares) if each not in compares[:i]]
        self._compare_of = list(map(self._compares.index, compares))
        self.rows: dict[tuple[str, bool, str], int] = defaultdict(count().__next__)
        self._row_of, self._passes_original = {}, {}
        for index, baseline in sorted(matrix.baselines.items()):
            trial, original = matrix.plan.trials[index], baseline.cell
            owners = "".join(
                "0"
                if not each
                else "1"
                if index in each[place].fair
                else "2"
                if index in each[place].false_rejects
                else "0"
                for each in applied
            )
            if original and (is_valid(baseline) or owners.strip("0")):
                words = trial.recipe.describe(matrix.plan.sizes).removeprefix("the problem's ")
                words += ", forced order" * (trial.conditions.order != NATURAL_ORDER)
                words = matrix.tested.describe(index) if matrix.audited.tested else words
                self._row_of[index] = self.rows[words, trial.conditions.poison, owners]
                self._passes_original[index] = [each if _passes(each, baseline) else None for each in self._compares]

    def of(self, fault: Fault) -> dict[int, str]:
        """By row: the worst of its trials."""
        worst: dict[int, list[int]] = {}
        for index, (cell, *_) in self._matrix.cells[fault.mutant.id].items():
            if (row := self._row_of.get(index)) is not None:
                states = self._states(cell, index)
                worst[row] = list(map(max, states, worst[row])) if row in worst else states
        return {row: "".join([str(states[each]) for each in self._compare_of]) for row, states in worst.items()}

    def _states(self, cell: Cell, index: int) -> list[int]:
        baseline = self._matrix.baselines[index]
        seen, original = cell.observation, baseline.cell
        has_fault = seen.error or seen.stray_writes or cell.changed or cell.native is False
        if original and cell.comparisons == original.comparisons != [] and not has_fault:
            return [1] * len(self._compares)  # as many are
        passed = 2 if fails(cell, baseline, "measured") else 1
        return [3 if each and each.rejects(cell, baseline) else passed for each in self._passes_original[index]]


def _passes(compare: Compare | None, baseline: Baseline) -> bool:
    """Whether it passes the correct kernel. The measured bound says nothing where only PyTorch was run."""
    if not (compare and baseline.cell) or (compare.form == "measured" and not baseline.bounds):
        return False
    return not compare.rejects(baseline.cell, baseline)
