"""Judge one trial, from what was seen on it."""

from kernelgauge.oracle.facts import INFINITE, Bound
from kernelgauge.trials.trial import Cell


def exceeds(cell: Cell, bounds: list[Bound]) -> bool:
    """Whether `failure` would have something to say of its output."""
    if cell.observation.error or cell.mismatch:
        return True
    for index, comparison in enumerate(cell.comparisons):
        if comparison.largest == INFINITE or not bounds[index].admits(comparison):
            return True
    return False
