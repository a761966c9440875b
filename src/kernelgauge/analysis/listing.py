"""A run's mutants, one row each."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from kernelgauge.analysis.outcomes import Applied
from kernelgauge.analysis.protocols import Protocol
from kernelgauge.analysis.survival import Reason, why_missed
from kernelgauge.analysis.witness import Contract, Definition, Status, failure, status_given, witnesses_of
from kernelgauge.devices.facts import NATURAL_ORDER, Conditions
from kernelgauge.errors import InputError
from kernelgauge.library import sites
from kernelgauge.library.export import export_at_site
from kernelgauge.mutate.export import export_solution
from kernelgauge.mutate.mutations import mutated_source
from kernelgauge.problem.recipe import Recipe
from kernelgauge.run.records import Matrix, Mutant, Run, Stream
from kernelgauge.run.sources import Problems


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


def list_mutants(
    run: Run | Stream, missed_by: Protocol | None, definition: Definition, contract: Contract
) -> list[MutantRow]:
    rows = []
    for matrix in (each for each in run.matrices if each.audited.admitted):
        applied = Applied(missed_by, matrix, contract) if missed_by else None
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
            )
            rows.append(row)
    return rows


def export_mutant(run: Run | Stream, mutant_id: str, problems: Sequence[Path] = ()) -> str:
    """A KernelBench solution file that differs from the audited one by this fault alone.

    A packed run needs the problem's file to be among `problems`, or in a folder there.
    """
    for matrix in run.matrices:
        for mutant in matrix.mutants:
            if mutant.id == mutant_id:
                whole = replace(matrix, audited=Problems(problems).restore(matrix.audited))
                # Last, so that lines keep the numbers that `mutants` gives.
                note = f"# Deliberately wrong: kernelgauge's mutant {mutant.id} ({mutant.mutation.rule})."
                return f"{_faulty_solution(whole, mutant).rstrip()}\n\n{note}\n"
    raise InputError(f"This run has no mutant {mutant_id!r}. `kernelgauge mutants` lists their ids.")


def _faulty_solution(matrix: Matrix, mutant: Mutant) -> str:
    solution, extensions, edits = matrix.audited.subject.solution, matrix.plan.extensions, mutant.mutation.edits
    if site := matrix.site_of(mutant):
        extension = extensions[mutant.extension]
        whole = sites.Site(site.name, site.layer, site.kernel, extension, site.depth)
        return export_at_site(solution, whole, mutated_source(extension.cuda, edits))
    return export_solution(solution, [each.cuda for each in extensions], mutant.extension, edits)


def _witness(matrix: Matrix, mutant: Mutant, index: int) -> Witness:
    trial = matrix.plan.trials[index]
    how = failure(matrix.cells[mutant.id][index][0], matrix.baselines[index].bounds)
    label = trial.recipe.describe(matrix.plan.sizes)
    if mutant.mutation.family == "synchronization" and trial.conditions.order != NATURAL_ORDER:
        label += f", {trial.conditions.order_label}"
    return Witness(label, how or "it differs from PyTorch by more than 1e-2", trial.recipe, trial.conditions)
