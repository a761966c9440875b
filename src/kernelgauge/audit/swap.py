"""A mutant as a worker is given it."""

from msgspec import Struct

from kernelgauge.build.artifacts import Built, Extension
from kernelgauge.mutate.mutations import mutated_source
from kernelgauge.run.records import Matrix, Mutant


class Swap(Struct):
    extension: Extension
    built: Built
    site: str | None = None
    solution: str | None = None  # the whole file of a Triton mutant


def swap_for(matrix: Matrix, mutant: Mutant, built: Built) -> Swap:
    if mutant.extension == matrix.plan.triton:
        whole = matrix.plan.extensions[mutant.extension]
        return Swap(whole, built, solution=mutated_source(whole.cuda, mutant.mutation.edits))
    site = matrix.site_of(mutant)
    return Swap(matrix.plan.extensions[mutant.extension], built, site.name if site else None)
