"""The scores of checkers that were run for real, as commands, on a sample of mutants."""

from msgspec import Struct

from kernelgauge.analysis.intervals import wilson
from kernelgauge.analysis.witness import status_of
from kernelgauge.run.records import Run
from kernelgauge.trials.trial import Contract, Definition


class CheckerScore(Struct):
    witnessed: int  # of those that it judged
    missed: int
    miss_rate: float | None
    interval: tuple[float, float] | None
    false_rejects: int  # problems whose correct solution it refused
    survivors: list[str]
    refused: dict[str, str]


def score_checkers(run: Run, witness: Definition, contract: Contract) -> dict[str, CheckerScore]:
    commands = dict.fromkeys(command for matrix in run.matrices for command in matrix.audited.checkers)
    return {command: _score(run, command, witness, contract) for command in commands}


def _score(run: Run, command: str, witness: Definition, contract: Contract) -> CheckerScore:
    passed, refused = {}, {}
    for matrix in (each for each in run.matrices if command in each.audited.checkers):
        checked = matrix.audited.checkers[command]
        if checked.refusal:
            refused[matrix.name] = checked.refusal
        for mutant in matrix.mutants:
            if mutant.id in checked.passed and status_of(matrix, mutant, witness, contract) == "witnessed":
                passed[mutant.id] = checked.passed[mutant.id]
    survivors = [mutant for mutant, survived in passed.items() if survived]
    return CheckerScore(
        witnessed=len(passed),
        missed=len(survivors),
        miss_rate=len(survivors) / len(passed) if passed else None,
        interval=wilson(len(survivors), len(passed)) if passed else None,
        false_rejects=len(refused),
        survivors=survivors,
        refused=refused,
    )
