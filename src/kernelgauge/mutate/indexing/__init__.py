"""The right arithmetic on the wrong element."""

from kernelgauge.mutate.indexing import (
    arguments,
    elements,
    fragments,
    overflow,
    strides,
    threads,
    vectors,
    warps,
    wavefronts,
    windows,
)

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
]
