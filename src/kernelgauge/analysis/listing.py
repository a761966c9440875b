"""A run's mutants, one row each."""

from msgspec import Struct

from kernelgauge.analysis.outcomes import Applied
from kernelgauge.analysis.suggestions import SuggestedTest, suggest_tests
from kernelgauge.analysis.survival import Reason, why_missed
from kernelgauge.analysis.survivors import Mend, how_it_fails, mends_for
from kernelgauge.analysis.witness import Status, failure, status_given, witnesses_of
from kernelgauge.devices.facts import NATURAL_ORDER, Conditions
from kernelgauge.run.records import Matrix, Mutant, Run, Stream
from kernelgauge.task.recipe import Recipe
from kernelgauge.trials.protocols import TESTS, Protocol
from kernelgauge.trials.trial import Contract, Definition


class Witness(Struct):
    input: str
    failure: str
    recipe: Recipe
    conditions: Conditions


class MutantRow(Struct):
    id: str
    problem: str
    rule: str
    family: str
    status: Status
    witness: Witness | None
    diff: str
    line: int | None  # in the solution's file
    detail: str
    layer: str | None = None  # these two: in a grafted solution
    kernel: str | None = None
    second_rule: str | None = None  # of a fault at two places
    survived: Reason | None = None  # why, if a protocol that missed it was named
    module: str | None = None  # if the line is in one that the solution imports
    not_reached: bool = False  # it is unwitnessed because nothing ran its code
    checkers: dict[str, bool] = {}  # by command, whether each that was run for real passed it
    file: str | None = None  # these two: under a project's own tests
    mend: Mend | None = None


def list_mutants(
    run: Run | Stream, missed_by: Protocol | str | None, definition: Definition, contract: Contract
) -> list[MutantRow]:
    """`missed_by` may be the command of a checker that was run for real."""
    every = (_rows(each, missed_by, definition, contract) for each in run.matrices if each.audited.admitted)
    return [row for rows in every for row in rows]


def suggestions(run: Run | Stream, most: int, definition: Definition, contract: Contract) -> list[SuggestedTest]:
    """For a run of a project's own tests: at most so many for each audited file."""
    found = []
    for matrix in run.matrices:
        missed = {each.id for each in _rows(matrix, TESTS, definition, contract)}
        found += suggest_tests(matrix, [each for each in matrix.mutants if each.id in missed], most)
    return found


def _rows(
    matrix: Matrix, missed_by: Protocol | str | None, definition: Definition, contract: Contract
) -> list[MutantRow]:
    rows, survivors, tested = [], [], matrix.audited.tested
    protocol = missed_by if isinstance(missed_by, Protocol) else TESTS if tested else None
    applied = Applied(protocol, matrix, contract) if protocol else None
    modules = {index: each.module for index, each in enumerate(matrix.plan.sources) if each.module}
    for mutant in matrix.mutants:
        witnesses = witnesses_of(matrix, mutant)
        index = witnesses.get((definition, contract))
        status = status_given(mutant, witnessed=index is not None)
        checkers = {name: e.passed[mutant.id] for name, e in matrix.audited.checkers.items() if mutant.id in e.passed}
        survives = applied and index is not None and applied.outcome(mutant) == "missed"
        is_missed = index is not None and checkers.get(missed_by) if isinstance(missed_by, str) else survives
        if status is None or (missed_by and not is_missed):
            continue
        mutation, site = mutant.mutation, matrix.site_of(mutant)
        row = MutantRow(
            id=mutant.id,
            problem=matrix.name,
            rule=mutation.rule,
            family=mutation.family,
            status=status,
            witness=None if index is None else _witness(matrix, mutant, index),
            diff=mutant.diff,
            line=mutant.line,
            detail="not reached: nothing runs this code" if mutant.unreached else mutant.detail,
            layer=site.layer if site else None,
            kernel=site.kernel if site else mutant.function,
            second_rule=mutation.second_rule,
            survived=why_missed(matrix, mutant, applied, witnesses) if applied and survives else None,
            module=modules.get(mutant.extension),
            not_reached=mutant.unreached,
            checkers=checkers,
            file=matrix.name if tested else None,
        )
        rows.append(row)
        survivors += [(mutant, row.survived)] if tested and row.survived else []
    mends = mends_for(matrix, survivors) if survivors else {}
    for row in rows:
        row.mend = mends.get(row.id)
    return rows


def _witness(matrix: Matrix, mutant: Mutant, index: int) -> Witness:
    trial = matrix.plan.trials[index]
    if tested := matrix.audited.tested:
        return Witness(tested.describe(index), how_it_fails(matrix, mutant, index), trial.recipe, trial.conditions)
    how = failure(matrix.cells[mutant.id][index][0], matrix.baselines[index].bounds)
    label = trial.recipe.describe(matrix.plan.sizes)
    if mutant.mutation.family == "synchronization" and trial.conditions.order != NATURAL_ORDER:
        label += f", {trial.conditions.order_label}"
    return Witness(label, how or "it differs from PyTorch by more than 1e-2", trial.recipe, trial.conditions)
