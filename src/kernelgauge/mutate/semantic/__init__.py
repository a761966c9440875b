"""A kernel that computes a neighbouring function."""

from kernelgauge.mutate.rule import giving_way
from kernelgauge.mutate.semantic import (
    comparisons,
    functions,
    gradients,
    online_softmax,
    quantisation,
    reductions,
    sentinels,
    steps,
)

RULES = [
    *functions.RULES,
    *comparisons.RULES,
    *reductions.RULES,
    *steps.RULES,
    *giving_way(*quantisation.RULES, *online_softmax.RULES, *sentinels.RULES, *gradients.RULES),
]
