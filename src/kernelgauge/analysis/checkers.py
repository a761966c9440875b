"""The scores of checkers that were run for real, as commands, on a sample of mutants."""

import numpy
from msgspec import Struct

from kernelgauge.analysis.faults import faults_of
from kernelgauge.analysis.intervals import wilson
from kernelgauge.analysis.outcomes import Outcome
from kernelgauge.analysis.tallies import Tallier, Tally, coded, traits_of
from kernelgauge.run.records import Matrix, Mutant, Run
from kernelgauge.trials.trial import Contract, Definition


class CheckerScore(Struct):
    witnessed: int  # of those that it judged
    missed: int
    miss_rate: float | None
    interval: tuple[float, float] | None
    false_rejects: int  # problems whose correct solution it refused
    survivors: list[str]
    refused: dict[str, str]
    families: dict[str, Tally] = {}  # these slices are as a protocol's
    rules: dict[str, Tally] = {}
    problems: dict[str, Tally] = {}
    depths: dict[str, Tally] = {}
    idioms: dict[str, Tally] = {}


def commands_of(run: Run) -> list[str]:
    return list(dict.fromkeys(command for matrix in run.matrices for command in matrix.audited.checkers))


def outcome_under(command: str, matrix: Matrix, mutant: Mutant) -> Outcome:
    """Undecided if it was not in the sample."""
    checked = matrix.audited.checkers.get(command)
    if not checked or mutant.id not in checked.passed:
        return "undecided"
    return "missed" if checked.passed[mutant.id] else "caught"


def score_checkers(run: Run, witness: Definition, contract: Contract) -> dict[str, CheckerScore]:
    return {command: _score(run, command, witness, contract) for command in commands_of(run)}


def _score(run: Run, command: str, witness: Definition, contract: Contract) -> CheckerScore:
    refused, traits, outcomes = {}, {}, list[tuple[str, Outcome]]()
    for matrix in (each for each in run.matrices if command in each.audited.checkers):
        checked = matrix.audited.checkers[command]
        if checked.refusal:
            refused[matrix.name] = checked.refusal
        judged = [e for e in faults_of(matrix) if (witness, contract) in e.pools and e.mutant.id in checked.passed]
        traits[matrix.name] = list(map(traits_of, judged))
        outcomes += [(each.mutant.id, outcome_under(command, matrix, each.mutant)) for each in judged]
    survivors, tallier = [mutant for mutant, outcome in outcomes if outcome == "missed"], Tallier(traits)
    every, codes = tallier.pools[witness, contract], numpy.frombuffer(coded([e for _, e in outcomes]), numpy.int8)
    return CheckerScore(
        witnessed=len(outcomes),
        missed=len(survivors),
        miss_rate=len(survivors) / len(outcomes) if outcomes else None,
        interval=wilson(len(survivors), len(outcomes)) if outcomes else None,
        false_rejects=len(refused),
        survivors=survivors,
        refused=refused,
        families=tallier.by(tallier.families, every, codes),
        rules={name: each for name, each in tallier.by(tallier.rules, every, codes).items() if each.witnessed},
        problems=tallier.by_problem(every, codes),
        depths=tallier.by(tallier.depths, every, codes),
        idioms=tallier.by(tallier.idioms, every, codes),
    )
