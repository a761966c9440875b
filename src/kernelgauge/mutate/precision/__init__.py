"""Results that are nearly right."""

from kernelgauge.mutate.precision import formats, formulas, rounding
from kernelgauge.mutate.rule import giving_way

RULES = [*formats.RULES, *formulas.RULES, *giving_way(*rounding.RULES)]
