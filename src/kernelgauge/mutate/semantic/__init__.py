"""A kernel that computes a neighbouring function."""

from kernelgauge.mutate.semantic import comparisons, functions, reductions, steps

RULES = [*functions.RULES, *comparisons.RULES, *reductions.RULES, *steps.RULES]
