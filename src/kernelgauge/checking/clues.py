"""Which rejections are worth a second call with every access watched, and what that adds to them."""

from kernelgauge.checking.messages import Clue
from kernelgauge.checking.rejection import Rejection
from kernelgauge.devices.sightings import Kind
from kernelgauge.oracle.facts import INFINITE
from kernelgauge.trials.trial import Cell

# A watched call takes tens of times as long. A first one may have been slow only for its build, so trips count too.
_LONGEST_CALL_MS, _MOST_TRIPS = 500, 1e6
_LEAST_SECONDS_LEFT = 45
_LONGEST_CLUE = 400


def is_affordable(cell: Cell, wall_ms: float, seconds_left: float) -> bool:
    is_quick = wall_ms <= _LONGEST_CALL_MS or cell.observation.effort <= _MOST_TRIPS
    return is_quick and seconds_left >= _LEAST_SECONDS_LEFT


def clues_for(rejection: Rejection, cell: Cell, solution: str) -> tuple[Kind, ...]:
    """The kinds that would explain it, the likeliest first."""
    seen = cell.observation
    if rejection.cause == "race":
        return "race", "race_of_writes", "race_in_warp"
    if rejection.cause == "device_error":
        return ("misaligned", "fault", "stray_write", "stray_read") if seen.unsafe else ()
    if rejection.verdict != "wrong":
        return ()
    if seen.stray_writes:
        return ("stray_write",)
    if rejection.cause == "unwritten":  # shared memory that is read too early looks the same once it is stored
        return ("race",) if "__shared__" in solution else ()
    # What is read beside a buffer is NaN.
    return ("stray_read",) if seen.stray_reads or any(e.largest == INFINITE for e in cell.comparisons) else ()


def add_clue(rejection: Rejection, wanted: tuple[Kind, ...], clues: list[Clue]) -> None:
    if clue := next((each for kind in wanted for each in clues if each.kind == kind), None):
        is_early_read = rejection.cause == "unwritten" and clue.kind == "race"
        link = " Or they are made from memory that is read too early." * is_early_read
        rejection.args, rejection.location = (f"{rejection}{link} {clue.words[:_LONGEST_CLUE]}",), clue.location
