"""What one protocol makes of one problem's mutants."""

from typing import Literal

from kernelgauge.analysis.protocols import Protocol, kernelbench_protocols, shipped_protocols
from kernelgauge.analysis.witness import Contract
from kernelgauge.run.records import Matrix, Mutant, Run, Trial

Outcome = Literal["caught", "missed", "undecided"]


class Applied:
    """A protocol on one matrix, as of the baselines that it holds now."""

    def __init__(self, protocol: Protocol, matrix: Matrix, contract: Contract) -> None:
        self._rejects = protocol.compare.rejects
        self._matrix = matrix
        self.absent: list[Trial] = []  # trials that the plan lacks
        self.trials: list[int] = []
        columns = [(each.recipe, each.conditions) for each in matrix.plan.trials]
        for wanted in protocol.trials(matrix.plan, contract):
            try:
                self.trials.append(columns.index((wanted.recipe, wanted.conditions)))
            except ValueError:
                self.absent.append(wanted)
        self.trials = list(dict.fromkeys(self.trials))
        self.fair: list[int] = []  # it passes the original there. Only these earn kills.
        self.false_rejects: list[int] = []
        self.invalid: list[int] = []  # the validity gate refused them
        self._untried: list[int] = []
        self._doubtful: list[int] = []  # the facts can't say whether it passes the original
        for index in self.trials:
            baseline = matrix.baselines.get(index)
            if baseline is None or baseline.cell is None:
                (self._untried if baseline is None else self.invalid).append(index)
            else:
                verdict = self._rejects(baseline.cell, baseline)
                (self._doubtful if verdict is None else self.false_rejects if verdict else self.fair).append(index)

    @property
    def tried(self) -> int:
        """The inputs on which its verdict on the original is known."""
        return len(self.fair) + len(self.false_rejects)

    def outcome(self, mutant: Mutant) -> Outcome:
        cells, baselines = self._matrix.cells.get(mutant.id, {}), self._matrix.baselines
        decided = not (self.absent or self._untried or self._doubtful)
        for index in self.fair:
            verdict = self._rejects(cells[index][0], baselines[index]) if index in cells else None
            if verdict:
                return "caught"
            decided = decided and verdict is not None
        return "missed" if decided else "undecided"

    def open_trials(self, mutant: Mutant) -> list[int]:
        """Those that it has yet to meet, unless it is caught already."""
        if self.outcome(mutant) != "undecided":
            return []
        cells = self._matrix.cells.get(mutant.id, {})
        return [index for index in self.fair + self._untried if index not in cells]


def scorable(run: Run, contract: Contract) -> list[Protocol]:
    """The shipped protocols whose inputs the run's plans all hold."""
    admitted = [matrix for matrix in run.matrices if matrix.audited.admitted]
    found = [each for each in shipped_protocols() if not any(Applied(each, m, contract).absent for m in admitted)]
    return found if found and admitted else kernelbench_protocols()
