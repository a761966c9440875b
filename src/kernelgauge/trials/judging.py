"""Judge one trial from what was seen on it. A verdict of `check`, and a cell of the audit's, are both settled here."""

from kernelgauge.base.causes import Cause
from kernelgauge.oracle.facts import INFINITE, Bound
from kernelgauge.trials.trial import Cell


def fault_in(cell: Cell, bounds: list[Bound]) -> Cause | None:
    """The first thing that is wrong with it. `bounds` are the trial's."""
    seen = cell.observation
    if seen.error:
        return "device_error" if seen.device_error else "raised"
    if cell.mismatch:
        return "wrong_structure"
    if cell.changed:
        return "argument_changed"
    if first_wrong(cell, bounds) is not None:
        return "wrong_value"
    return "stray_write" if seen.stray_writes else None


def first_wrong(cell: Cell, bounds: list[Bound]) -> int | None:
    """The place of the first result that is past its bound."""
    bounds = cell.bounds or bounds
    for index, comparison in enumerate(cell.comparisons):
        if comparison.largest == INFINITE or not bounds[index].admits(comparison):
            return index
    return None


def exceeds(cell: Cell, bounds: list[Bound]) -> bool:
    """Whether it is wrong in a way that shows with no guard bands."""
    return fault_in(cell, bounds) not in (None, "stray_write")
