"""A mutant as a worker is given it."""

from msgspec import Struct

from kernelgauge.build.artifacts import Built, Extension
from kernelgauge.run.records import Matrix, Mutant


class Swap(Struct):
    extension: Extension
    built: Built
    site: str | None = None


def swap_for(matrix: Matrix, mutant: Mutant, built: Built) -> Swap:
    site = matrix.site_of(mutant)
    return Swap(matrix.plan.extensions[mutant.extension], built, site.name if site else None)
