"""What one protocol makes of one problem's mutants."""

from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from kernelgauge.base.errors import InputError
from kernelgauge.run.records import Matrix, Mutant, Plan, Run, Stream
from kernelgauge.trials.protocols import NATIVE, ORDERS, TESTS, Protocol, kernelbench_protocols, shipped_protocols
from kernelgauge.trials.trial import Contract, Trial

Outcome = Literal["caught", "missed", "undecided"]


class Applied:
    """A protocol on one matrix, as of the baselines that it holds now."""

    def __init__(self, protocol: Protocol, matrix: Matrix, contract: Contract) -> None:
        protocol = protocol.for_task(matrix.audited.subject.problem)
        self._rejects = protocol.compare.rejects
        self.compares_all = protocol.compare.parts == "all" or protocol.compare.form == "measured"
        self._matrix = matrix
        self._own_tests = bool(tested := matrix.audited.tested)
        if bool(tested) != (protocol == TESTS):
            raise InputError(
                f"This run is of a project's own tests, so it can't score {protocol.name}. Name the protocol `tests`."
                if tested
                else "This run holds no project's tests. `kernelgauge audit-tests` makes one that does."
            )
        self.trials, self.absent = (
            (list(range(len(tested.tests))), []) if tested else _locate(protocol, matrix.plan, contract)
        )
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
        return self.outcomes([mutant])[0]

    def outcomes(self, mutants: Iterable[Mutant]) -> list[Outcome]:
        rejects, baselines, every_cell = self._rejects, self._matrix.baselines, self._matrix.cells
        uncaught: Outcome = "undecided" if self.absent or self._untried or self._doubtful else "missed"
        if self._own_tests:  # a mutant has met each test that reaches it, up to the first that fails
            rows = (every_cell.get(each.id, {}) for each in mutants)
            return ["missed" if all(row[i][0].native for i in self.fair if i in row) else "caught" for row in rows]
        outcomes = []
        for mutant in mutants:
            cells, outcome = every_cell.get(mutant.id) or {}, uncaught
            for index in self.fair:
                verdict = rejects(cells[index][0], baselines[index]) if index in cells else None
                if verdict:
                    outcome = "caught"
                    break
                if verdict is None:
                    outcome = "undecided"
            outcomes.append(outcome)
        return outcomes

    def open_trials(self, mutant: Mutant) -> list[int]:
        """Those that it has yet to meet, unless it is caught already."""
        if self.outcome(mutant) != "undecided":
            return []
        cells = self._matrix.cells.get(mutant.id, {})
        return [index for index in self.fair + self._untried if index not in cells]


def scorable(run: Run | Stream, contract: Contract) -> list[Protocol]:
    """The shipped protocols whose inputs the run's plans all hold."""
    if any(each.tested for each in run.subjects):
        return [TESTS]
    admitted = [each.plan for each in run.subjects if each.admitted and each.plan]
    found = [each for each in shipped_protocols() if all(_was_planned(each, plan, contract) for plan in admitted)]
    found = [NATIVE] * any(each.subject.problem.workloads for each in run.subjects) + found
    return found if found and admitted else kernelbench_protocols()


def beyond_protocols(protocols: Iterable[Protocol], plan: Plan) -> list[int]:
    """Trials that these need no cells of: the search's further thread orders, and small trials that they don't name."""
    at_small = [each for each in protocols if each.forces_orders or any(one.shapes == "small" for one in each.inputs)]
    named = {index for each in at_small for index in _locate(each, plan, "general")[0]}
    further = {i for i, each in enumerate(plan.trials) if each.conditions.order > ORDERS["shuffled"]}
    small_trials = {each.small_trial for each in plan.trials if each.small_trial is not None}
    return sorted((further | small_trials) - named)


def _was_planned(protocol: Protocol, plan: Plan, contract: Contract) -> bool:
    """`check` gains inputs from one release to the next. An earlier run still scores it, with its misses undecided."""
    lasting = replace(protocol, inputs=protocol.inputs[:1]) if protocol.name == "kernelgauge" else protocol
    return not _locate(lasting, plan, contract)[1]


def _locate(protocol: Protocol, plan: Plan, contract: Contract) -> tuple[list[int], list[Trial]]:
    """The places in the plan of the trials that the protocol wants, and the trials that the plan lacks."""
    wanted, places, absent = protocol.trials(plan.places, contract), [], []
    any_serves = bool(wanted and wanted[0].pytorch_only)  # its trials all need the float64 answer, or none does
    serving = [(any_serves or not each.pytorch_only) and (each.recipe, each.conditions) for each in plan.trials]
    for each in wanted:
        try:
            places.append(serving.index((each.recipe, each.conditions)))
        except ValueError:
            absent.append(each)
    return list(dict.fromkeys(places)), absent
