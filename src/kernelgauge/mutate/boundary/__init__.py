"""Faults at the edges: guards, first and last elements, partial tiles."""

from kernelgauge.mutate.boundary import guards, loops, tiles

RULES = [*guards.RULES, *loops.RULES, *tiles.RULES]
