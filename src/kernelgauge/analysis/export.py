"""One of a run's mutants, as a solution file."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from kernelgauge.base.errors import InputError
from kernelgauge.library.export import export_at_site
from kernelgauge.mutate.export import export_solution
from kernelgauge.mutate.mutations import mutated_source
from kernelgauge.run.records import Matrix, Mutant, Run, Stream
from kernelgauge.run.sources import Problems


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
        return export_at_site(solution, site.name, replace(extension, cuda=mutated_source(extension.cuda, edits)))
    return export_solution(solution, [each.cuda for each in extensions], mutant.extension, edits)
