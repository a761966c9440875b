"""A run's mutants, one row each."""

from msgspec import Struct

from kernelgauge.analysis.outcomes import Applied
from kernelgauge.analysis.survival import Reason, why_missed
from kernelgauge.analysis.witness import Status, failure, status_given, witnesses_of
from kernelgauge.devices.facts import NATURAL_ORDER, Conditions
from kernelgauge.run.records import Matrix, Mutant, Run, Stream
from kernelgauge.task.recipe import Recipe
from kernelgauge.trials.protocols import Protocol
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


def list_mutants(
    run: Run | Stream, missed_by: Protocol | None, definition: Definition, contract: Contract
) -> list[MutantRow]:
    rows = []
    for matrix in (each for each in run.matrices if each.audited.admitted):
        applied = Applied(missed_by, matrix, contract) if missed_by else None
        modules = {index: each.module for index, each in enumerate(matrix.plan.sources) if each.module}
        for mutant in matrix.mutants:
            witnesses = witnesses_of(matrix, mutant)
            index = witnesses.get((definition, contract))
            status = status_given(mutant, witnessed=index is not None)
            if status is None or (applied and (index is None or applied.outcome(mutant) != "missed")):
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
                detail=mutant.detail,
                layer=site.layer if site else None,
                kernel=site.kernel if site else None,
                second_rule=mutation.second_rule,
                survived=why_missed(matrix, mutant, applied, witnesses) if applied else None,
                module=modules.get(mutant.extension),
            )
            rows.append(row)
    return rows


def _witness(matrix: Matrix, mutant: Mutant, index: int) -> Witness:
    trial = matrix.plan.trials[index]
    how = failure(matrix.cells[mutant.id][index][0], matrix.baselines[index].bounds)
    label = trial.recipe.describe(matrix.plan.sizes)
    if mutant.mutation.family == "synchronization" and trial.conditions.order != NATURAL_ORDER:
        label += f", {trial.conditions.order_label}"
    return Witness(label, how or "it differs from PyTorch by more than 1e-2", trial.recipe, trial.conditions)
