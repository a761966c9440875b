"""Results that are nearly right."""

from kernelgauge.mutate.precision import formats, formulas

RULES = [*formats.RULES, *formulas.RULES]
