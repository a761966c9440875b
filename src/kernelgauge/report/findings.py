"""What every form of the report starts from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from kernelgauge.analysis.checkers import commands_of, outcome_under
from kernelgauge.analysis.faults import Faults, find_faults, judge
from kernelgauge.analysis.listing import MutantRow, list_mutants
from kernelgauge.analysis.outcomes import Applied, Outcome
from kernelgauge.analysis.survival import Reason, why_missed
from kernelgauge.analysis.survivors import WHY_TESTS_MISS
from kernelgauge.run.records import Run
from kernelgauge.trials.protocols import TESTS, Protocol
from kernelgauge.trials.trial import Contract, Definition

Key = tuple[str, str]  # a problem, and a mutant's id
Checker = Protocol | str  # a model of one, or the name of one that was run for real
Why = Reason | Literal["unknown", "always_rejected"]
Verdict = tuple[Outcome, Why | None]

# For a reader who has only this report.
WHY_MISSED: dict[Why, str] = {
    "tolerance": "on the checker's inputs, its error is within the tolerance",
    "values": "the values tried never expose it",
    "shape": "the shapes tried never expose it",
    "weights": "the weights tried never expose it",
    "race": "it is a race, and the threads were lucky",
    "memory": "only a check of memory shows it",
    "uncompared": "it is in a gradient or an updated argument, which the checker never looks at",
    "unknown": "the run holds this checker's verdict, and not its reason",
    "always_rejected": "the checker rejects even the correct kernel of this problem, so it tells no fault apart",
}


@dataclass(frozen=True)
class Findings:
    run: Run
    checkers: list[Checker]  # the report is about the first, and sets the others beside it
    witness: Definition
    contract: Contract
    rows: dict[Key, MutantRow]  # every judged mutant
    faults: Faults  # the proven ones, those at two places too
    verdicts: dict[Key, list[Verdict]]  # of each proven one, by checker
    applied: dict[str, list[Applied]]  # by protocol, on each problem of `faults`

    @property
    def names(self) -> list[str]:
        return [each if isinstance(each, str) else each.name for each in self.checkers]

    @property
    def protocols(self) -> list[Protocol]:
        return [each for each in self.checkers if not isinstance(each, str)]


def find(run: Run, named: Sequence[Checker], witness: Definition, contract: Contract) -> Findings:
    """Those that were run for real follow the named ones, unless they are among them."""
    faults = [(matrix, [e for e in found if (witness, contract) in e.pools]) for matrix, found in find_faults(run)]
    checkers = [*named, *(each for each in commands_of(run) if each not in named)]
    verdicts: dict[Key, list[Verdict]] = {(matrix.name, e.mutant.id): [] for matrix, found in faults for e in found}
    applied = {}
    for checker in checkers:
        if isinstance(checker, str):
            found = _of_command(faults, checker)
        else:
            outcomes, applied[checker.name] = judge(faults, checker, contract)
            found = _of_protocol(faults, outcomes, applied[checker.name])
        for key, verdict in found:
            verdicts[key].append(verdict)
    rows = {(row.problem, row.id): row for row in list_mutants(run, None, witness, contract)}
    return Findings(run, checkers, witness, contract, rows, faults, verdicts, applied)


def reasons_of(findings: Findings) -> dict[Why, str]:
    """In the words that suit its first checker."""
    return {**WHY_MISSED, **dict(WHY_TESTS_MISS.items())} if findings.checkers[0] == TESTS else WHY_MISSED


def survives(verdict: Verdict) -> bool:
    return verdict[0] == "missed" and verdict[1] != "always_rejected"


def _of_protocol(faults: Faults, outcomes: list[Outcome], applied: list[Applied]) -> Iterator[tuple[Key, Verdict]]:
    every = ((matrix, fault, e) for (matrix, found), e in zip(faults, applied, strict=True) for fault in found)
    for (matrix, fault, each), outcome in zip(every, outcomes, strict=True):
        why: Why | None = None
        if each.false_rejects and not each.fair:
            why = "always_rejected"
        elif outcome == "missed":
            why = why_missed(matrix, fault.mutant, each, fault.pools)
        yield (matrix.name, fault.mutant.id), (outcome, why)


def _of_command(faults: Faults, command: str) -> Iterator[tuple[Key, Verdict]]:
    for matrix, found in faults:
        checked = matrix.audited.checkers.get(command)
        for fault in found:
            outcome = outcome_under(command, matrix, fault.mutant)
            why: Why | None = "always_rejected" if checked and checked.refusal else None
            yield (matrix.name, fault.mutant.id), (outcome, "unknown" if outcome == "missed" else why)
