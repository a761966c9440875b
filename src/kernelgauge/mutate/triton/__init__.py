"""Rules for Triton, over Python's syntax trees: a file for each family."""

from kernelgauge.mutate.rule import Family
from kernelgauge.mutate.triton import arithmetic, boundary, indexing, precision, semantic, synchronization
from kernelgauge.mutate.triton.rule import Rule

__all__ = ["CATALOGUE", "Rule"]

CATALOGUE: dict[Family, list[Rule]] = {
    "arithmetic": arithmetic.RULES,
    "indexing": indexing.RULES,
    "semantic": semantic.RULES,
    "boundary": boundary.RULES,
    "synchronization": synchronization.RULES,
    "precision": precision.RULES,
}
