"""The right arithmetic on the wrong element."""

from kernelgauge.mutate.indexing import (
    arguments,
    elements,
    fragments,
    overflow,
    packing,
    strides,
    tables,
    threads,
    vectors,
    warps,
    wavefronts,
    windows,
)
from kernelgauge.mutate.rule import giving_way

RULES = [
    *threads.RULES,
    *strides.RULES,
    *elements.RULES,
    *windows.RULES,
    *warps.RULES,
    *wavefronts.RULES,
    *vectors.RULES,
    *fragments.RULES,
    *overflow.RULES,
    *arguments.RULES,
    *giving_way(*packing.RULES, *tables.RULES),
]
