"""A mutant as a worker is given it."""

from msgspec import Struct
from msgspec.structs import replace

from kernelgauge.build.artifacts import Built, Extension
from kernelgauge.languages.sources import KernelSource
from kernelgauge.mutate.mutations import mutated_source
from kernelgauge.run.records import Matrix, Mutant
from kernelgauge.task.code import Solution


class Swap(Struct):
    """A build that takes an extension's place, or else a whole solution with one Python file changed."""

    extension: Extension | None
    built: Built
    site: str | None = None
    solution: Solution | None = None


def swap_for(matrix: Matrix, mutant: Mutant, built: Built) -> Swap:
    source, site = matrix.plan.source(mutant.extension), matrix.site_of(mutant)
    solution = None if source.extension else changed_solution(matrix.audited.subject.code, source, mutant)
    return Swap(source.extension, built, site.name if site else None, solution)


def changed_solution(code: Solution, source: KernelSource, mutant: Mutant | None) -> Solution:
    """`source` is one of its Python files."""
    text = mutated_source(source.text, mutant.mutation.edits if mutant else ())
    return replace(code, replaced=((source.module, text),)) if source.module else replace(code, source=text)
