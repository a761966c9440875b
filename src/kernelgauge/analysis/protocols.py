"""Other checkers, as rules over stored cells."""

from typing import Literal

from msgspec import Struct

from kernelgauge.analysis.witness import fails_allclose
from kernelgauge.devices.facts import Conditions
from kernelgauge.errors import InputError
from kernelgauge.problem.recipe import Recipe
from kernelgauge.run.records import Matrix, Mutant

Outcome = Literal["caught", "missed", "undecided"]


class Protocol(Struct, frozen=True):
    """Some draws of the problem's own inputs, each compared with PyTorch's result by `allclose`."""

    name: str
    source: str
    tolerance: float  # atol and rtol alike
    draws: int = 5

    def trials(self, matrix: Matrix) -> list[int]:
        """Only trials with no poison and no forced order: this checker has neither."""
        wanted = [Recipe(sizes=matrix.plan.sizes, seed=seed) for seed in range(self.draws)]
        return [
            i for i, each in enumerate(matrix.plan.trials) if each.recipe in wanted and each.conditions == Conditions()
        ]

    def false_rejects(self, matrix: Matrix) -> list[int]:
        """The trials on which it fails the unmutated solution. They earn it no kills."""
        cells = {i: matrix.baselines[i].cell for i in self.trials(matrix) if i in matrix.baselines}
        return [i for i, cell in cells.items() if cell and fails_allclose(cell, self.tolerance)]

    def outcomes(self, matrix: Matrix, mutants: list[Mutant]) -> list[Outcome]:
        trials = self.trials(matrix)
        fair = set(trials) - set(self.false_rejects(matrix))
        outcomes: list[Outcome] = []
        for mutant in mutants:
            cells = matrix.cells.get(mutant.id, {})
            if any(fails_allclose(cells[i][0], self.tolerance) for i in fair & set(cells)):
                outcomes.append("caught")
            else:
                outcomes.append("missed" if len(trials) == self.draws and fair <= set(cells) else "undecided")
        return outcomes


PROTOCOLS = [
    Protocol("kernelbench-v0.1", "ScalingIntelligence/KernelBench at 129232e, src/eval.py", 1e-2),
    Protocol("kernelbench", "ScalingIntelligence/KernelBench at 423217d, src/kernelbench/eval.py", 1e-4),
]


def find_protocol(name: str) -> Protocol:
    for protocol in PROTOCOLS:
        if protocol.name == name:
            return protocol
    raise InputError(f"There is no protocol {name!r}. Choose from: {', '.join(each.name for each in PROTOCOLS)}.")
