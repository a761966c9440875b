"""The cells that protocols and suites need, beyond those that found the witnesses."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from kernelgauge.analysis.candidates import Candidates
from kernelgauge.analysis.outcomes import Applied
from kernelgauge.analysis.witness import Pool, witnesses_of
from kernelgauge.run.records import Matrix, Mutant
from kernelgauge.run.store import RunWriter
from kernelgauge.trials.protocols import Protocol, protocols_to_fill
from kernelgauge.trials.trial import CONTRACTS, DEFINITIONS, Contract


@dataclass(frozen=True)
class Wanted:
    protocols: Sequence[Protocol] = ()  # besides those that every audit settles
    full_matrix: bool = False
    small_matrix: bool = False  # the same, but at the stated size only for the dense inputs: the rest cost most
    only_named: bool = False  # not even the protocols that every audit settles: a network's answers are dear

    @property
    def settled(self) -> Sequence[Protocol]:
        return self.protocols if self.only_named else protocols_to_fill(self.protocols)

    @property
    def suites(self) -> bool:
        return self.full_matrix or self.small_matrix


class Needs:
    """As of the baselines that the matrix holds now. Only a mutant with a witness is ever scored, or needs anything."""

    def __init__(self, matrix: Matrix, wanted: Wanted, index: int | None = None) -> None:
        """With an index, only that trial's needs are sure to be known."""
        self._trials = matrix.plan.trials
        applied = [(contract, Applied(each, matrix, contract)) for each in wanted.settled for contract in CONTRACTS]
        self.protocols: list[tuple[Contract, Applied]] = [
            (contract, each) for contract, each in applied if index is None or index in each.trials
        ]
        self._suites = {each: Candidates(matrix, each, "general") for each in DEFINITIONS if wanted.suites}
        self._full_matrix = wanted.full_matrix

    @property
    def trials(self) -> set[int]:
        """All that any mutant might need."""
        users: list[Applied | Candidates] = [*(each for _, each in self.protocols), *self._suites.values()]
        return {index for each in users for index in each.trials}

    def of(self, mutant: Mutant, pools: Collection[Pool]) -> set[int]:
        contracts = {contract for _, contract in pools}
        needed = {i for contract, each in self.protocols if contract in contracts for i in each.open_trials(mutant)}
        for definition, candidates in self._suites.items():
            if (definition, "general") in pools:
                needed.update(candidates.open_trials(mutant, pools, at_full_size=self._full_matrix))
        return {index for index in needed if self._trials[index].recipe.sizes not in mutant.unsafe_on}


def extend_plan(matrix: Matrix, wanted: Wanted, store: RunWriter) -> None:
    """Append the trials that the plan lacks, and reopen the finished mutants that need a cell. Call before planting."""
    trials = matrix.plan.trials
    planned = len(trials)
    for protocol in wanted.settled:
        for contract in CONTRACTS:
            for trial in Applied(protocol, matrix, contract).absent:
                trials += [trial] * (trial not in trials)
    if len(trials) > planned:
        store.put_subject(matrix.audited)
    needs = Needs(matrix, wanted)
    reopened = [each for each in matrix.mutants if each.finished and needs.of(each, witnesses_of(matrix, each))]
    for mutant in reopened:
        mutant.finished = False
    store.put_mutants(matrix.name, reopened)
