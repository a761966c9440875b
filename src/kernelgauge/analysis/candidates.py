"""The inputs that a suite is chosen from, and the cells that an exact choice needs."""

from collections.abc import Collection

from kernelgauge.analysis.witness import Pool, fails, is_valid, is_within
from kernelgauge.run.records import Matrix, Mutant
from kernelgauge.task.recipe import Recipe
from kernelgauge.trials.trial import Contract, Definition


class Candidates:
    """The witness search's first round, without the small trials that only stand in for the stated shape."""

    def __init__(self, matrix: Matrix, definition: Definition, contract: Contract) -> None:
        self._matrix, self._definition = matrix, definition
        plan, baselines = matrix.plan, matrix.baselines
        small_trials = {each.small_trial for each in plan.trials}
        self.trials = [
            index
            for index, trial in enumerate(plan.trials)
            if trial.searched and trial.conditions.poison and not trial.deep and index not in small_trials
            if is_within(contract, trial, matrix) and (index not in baselines or is_valid(baselines[index], definition))
        ]
        plain = Recipe(sizes=plan.sizes), Recipe("normal", sizes=plan.sizes)
        # Every suite holds one of these dense random inputs.
        self.dense = [i for each in plain for i in [i for i in self.trials if plan.trials[i].recipe == each][:1]]
        self._elsewhere = [i for i in self.trials if not is_within("fixed", plan.trials[i], matrix)]

    def kills(self, mutant: Mutant, index: int) -> bool:
        """False also where the cell is unknown."""
        attempts = self._matrix.cells.get(mutant.id, {}).get(index)
        return bool(attempts and fails(attempts[0], self._matrix.baselines[index], self._definition))

    def open_trials(self, mutant: Mutant, pools: Collection[Pool], *, at_full_size: bool = True) -> list[int]:
        """A mutant that every dense input kills dies in every suite, and needs no more."""
        cells = self._matrix.cells.get(mutant.id, {})
        if all(self.kills(mutant, index) for index in self.dense if index in cells):
            wanted = self.dense
        else:  # one that needed another shape or other weights is not tried at full size again
            everywhere = at_full_size and (self._definition, "fixed") in pools
            wanted = self.trials if everywhere else self.dense + self._elsewhere
        trials = self._matrix.plan.trials
        return [index for index in wanted if index not in cells and trials[index].recipe.sizes not in mutant.unsafe_on]
