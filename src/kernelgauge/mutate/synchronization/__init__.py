"""Races: barriers removed, weakened or moved, atomicity lost, buffers used too soon."""

from kernelgauge.mutate.synchronization import atomics, barriers, pipelines

RULES = [*barriers.RULES, *atomics.RULES, *pipelines.RULES]
