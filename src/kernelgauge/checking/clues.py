"""Which rejections are worth a second call with every access watched, and what that adds to them."""

from kernelgauge.checking.messages import Clue
from kernelgauge.checking.rejection import Rejection
from kernelgauge.devices.sightings import Kind
from kernelgauge.oracle.facts import INFINITE
from kernelgauge.trials.trial import Cell

_LONGEST_CALL_MS = 500  # a watched one takes tens of times as long
_LEAST_SECONDS_LEFT = 45
_LONGEST_CLUE = 400


def clues_for(rejection: Rejection, cell: Cell, wall_ms: float, seconds_left: float) -> tuple[Kind, ...]:
    """The kinds that would explain it, the likeliest first. None, if looking would cost too much."""
    seen = cell.observation
    if seconds_left < _LEAST_SECONDS_LEFT or (wall_ms > _LONGEST_CALL_MS and seen.effort > 1e6):
        return ()
    if rejection.cause == "race":
        return "race", "race_of_writes", "race_in_warp"
    if rejection.cause == "device_error":
        return ("misaligned", "fault", "stray_write", "stray_read") if seen.unsafe else ()
    if rejection.verdict != "wrong":
        return ()
    if seen.stray_writes:
        return ("stray_write",)
    # What is read beside a buffer is NaN.
    has_nan = rejection.cause != "unwritten" and any(each.largest == INFINITE for each in cell.comparisons)
    return ("stray_read",) if seen.stray_reads or has_nan else ()


def add_clue(rejection: Rejection, wanted: tuple[Kind, ...], clues: list[Clue]) -> None:
    if clue := next((each for kind in wanted for each in clues if each.kind == kind), None):
        rejection.args, rejection.location = (f"{rejection} {clue.words[:_LONGEST_CLUE]}",), clue.location
