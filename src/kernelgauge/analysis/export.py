"""One of a run's mutants, as a solution file."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from kernelgauge.base.errors import InputError
from kernelgauge.library.export import export_at_site
from kernelgauge.mutate.export import export_solution, with_module_replaced
from kernelgauge.mutate.mutations import mutated_source
from kernelgauge.run.records import Matrix, Mutant, Run, Stream
from kernelgauge.run.sources import Problems
from kernelgauge.task.code import Solution


def export_mutant(run: Run | Stream, mutant_id: str, problems: Sequence[Path] = ()) -> str:
    """A solution file that differs from the audited one by this fault alone.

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


def as_file(code: Solution) -> str:
    return f"from {code.module} import {code.entry.partition('.')[0]}\n" if code.module else code.source


def _faulty_solution(matrix: Matrix, mutant: Mutant) -> str:
    code, sources, edits = matrix.audited.subject.code, matrix.plan.sources, mutant.mutation.edits
    source, solution = sources[mutant.extension], as_file(code)
    if (site := matrix.site_of(mutant)) and source.extension:
        return export_at_site(solution, site.name, replace(source.extension, cuda=mutated_source(source.text, edits)))
    if source.module:
        return with_module_replaced(solution, source.module, mutated_source(source.text, edits))
    return export_solution(solution, [each.text for each in sources], mutant.extension, edits)
