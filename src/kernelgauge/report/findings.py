"""What every form of the report starts from."""

from dataclasses import dataclass

from kernelgauge.analysis.faults import Faults, find_faults, judge
from kernelgauge.analysis.listing import MutantRow, list_mutants
from kernelgauge.analysis.outcomes import Applied, Outcome
from kernelgauge.analysis.survival import Reason, why_missed
from kernelgauge.run.records import Run
from kernelgauge.trials.protocols import Protocol
from kernelgauge.trials.trial import Contract, Definition

Key = tuple[str, str]  # a problem, and a mutant's id

# For a reader who has only this report.
WHY_MISSED: dict[Reason, str] = {
    "tolerance": "its error is within the tolerance",
    "values": "the values tried never expose it",
    "shape": "the shapes tried never expose it",
    "weights": "the weights tried never expose it",
    "race": "it is a race, and the threads were lucky",
    "memory": "only a check of memory shows it",
    "uncompared": "it is in a gradient or an updated argument, which the checker never looks at",
}


@dataclass(frozen=True)
class Findings:
    run: Run
    protocols: list[Protocol]  # the report is about the first, and sets the others beside it
    witness: Definition
    contract: Contract
    rows: dict[Key, MutantRow]  # every judged mutant
    faults: Faults  # the proven ones, those at two places too
    verdicts: dict[Key, list[tuple[Outcome, Reason | None]]]  # of each proven one, by protocol
    applied: list[Applied]  # the first protocol, on each problem of `faults`


def find(run: Run, protocols: list[Protocol], witness: Definition, contract: Contract) -> Findings:
    faults = [(matrix, [e for e in found if (witness, contract) in e.pools]) for matrix, found in find_faults(run)]
    verdicts: dict[Key, list[tuple[Outcome, Reason | None]]] = {}
    judged = [judge(faults, protocol, contract) for protocol in protocols]
    for outcomes, applied in judged:
        every = ((matrix, fault, e) for (matrix, found), e in zip(faults, applied, strict=True) for fault in found)
        for (matrix, fault, each), outcome in zip(every, outcomes, strict=True):
            reason = why_missed(matrix, fault.mutant, each, fault.pools) if outcome == "missed" else None
            verdicts.setdefault((matrix.name, fault.mutant.id), []).append((outcome, reason))
    rows = {(row.problem, row.id): row for row in list_mutants(run, None, witness, contract)}
    return Findings(run, protocols, witness, contract, rows, faults, verdicts, judged[0][1])
