"""Sum up a solution's times, and hold its own clock against the judge's."""

import math
import statistics
from collections.abc import Callable

from msgspec import Struct

from kernelgauge.checking.messages import HEAD_START_MS, Repeated
from kernelgauge.checking.rejection import Rejection
from kernelgauge.checking.result import Clock, Timing

LEAST_MS = 1e-4  # whatever a solution's process reports
# A round trip between two processes and two CUDA contexts, with room for a busy machine.
_ROUND_TRIP_MS = 5.0
_WAITS_IN_A_CALL = 16  # where others use the GPU or the cores, each of these waits for its turn
_FALSE_CLOCK_FACTOR = 5
# Another process may take a slice of the GPU in the middle of a kernel, so one long profile is not believed.
_PROFILES, _PROFILE_FACTOR, _PROFILE_EXTRA_MS = 4, 2, 0.05
_JITTER_SHARE, _JITTER_MS = 0.03, 0.001  # between single calls
_EVENTS_ADD_MS = 0.005  # to a single call, at most. They add 2.7 microseconds to a lone kernel on an H200.
_CACHE_BYTES = 128 * 2**20  # this much of an output may still be in L2 when the clock stops


class Sample(Struct):
    time_ms: float  # by the solution's process
    wall_ms: float  # by ours, around the whole call
    reference_ms: float | None  # it is timed on the problem's own values, and on a few others
    overhead_ms: float  # what the same call path costs the reference, beyond its own time
    sharp: bool
    own_values: bool  # drawn as the problem draws them
    backward_ms: float | None = None  # of the solution's time, and of the reference's
    reference_backward_ms: float | None = None
    repeated: Repeated | None = None  # on the same input, with nothing else on the GPU
    reference_repeated: Repeated | None = None
    wait_ms: float = 0  # for the judge to run an empty kernel, just before


def summarise_times(
    samples: list[Sample], input_bytes: int, output_bytes: int, bytes_per_ms: float, arithmetic_ms: float = 0
) -> Timing:
    own = [each for each in samples if each.own_values] or samples
    references = [each.reference_ms for each in samples if each.reference_ms]
    usual = statistics.median_low(each.time_ms for each in own)
    claimed, clock = _steady(own, usual)
    # A solution that is exact, and slow, only where the input is sharp gets the slow time. Some sharp inputs are slow
    # for honest kernels too (denormals, divergence), and two are mostly zeros and may be fast: hence the quartile.
    sharp = sorted(each.time_ms for each in samples if each.sharp)
    if sharp and _is_faster(usual, quartile := sharp[len(sharp) // 4]):
        claimed, clock = max((claimed, clock), (quartile, "events"))
    # Noise only adds to the wall's time, so the least over the calls is what the solution's clock left out.
    overhead = statistics.median(each.overhead_ms for each in samples if each.reference_ms)
    round_trip = max(_ROUND_TRIP_MS, _WAITS_IN_A_CALL * statistics.fmean(each.wait_ms for each in samples))
    hidden = min(each.wall_ms - each.time_ms for each in samples) - 2 * overhead - round_trip
    if hidden > _FALSE_CLOCK_FACTOR * claimed:
        raise Rejection("false_clock", f"Its clock says {claimed:.3g} ms a call, and ours {claimed + hidden:.3g} ms.")
    least = (output_bytes - _CACHE_BYTES) / bytes_per_ms / 2
    if claimed < least:
        raise Rejection("false_clock", f"Its clock says {claimed:.3g} ms, too little to write the output at all.")
    time_ms, floor_ms = claimed + max(0.0, hidden), (input_bytes + output_bytes) / bytes_per_ms
    return Timing(
        time_ms=time_ms,
        spread_ms=_spread([each.time_ms for each in samples]),
        reference_ms=_of_the_reference(own, references),
        reference_spread_ms=_spread(references),
        floor_ms=floor_ms,
        times_floor=time_ms / floor_ms if floor_ms else 0.0,
        calls=len(samples),
        samples_ms=[each.time_ms for each in samples],
        reference_samples_ms=references,
        backward_ms=_median([each.backward_ms for each in own]),
        reference_backward_ms=_median([each.reference_backward_ms for each in own]),
        clock=clock,
        arithmetic_ms=arithmetic_ms,
        speed_of_light=max(floor_ms, arithmetic_ms) / time_ms,
    )


def _steady(own: list[Sample], usual: float) -> tuple[float, Clock]:
    """Repeats could be answered from memory, so they count only if calls on new inputs were as fast."""
    fastest = min(each.time_ms for each in own)
    for each in (sample.repeated for sample in own if sample.repeated):
        if not _is_faster(each.events_ms, fastest) and not _was_disturbed(each, usual):
            return max(LEAST_MS, each.time_ms, fastest / (1 + _JITTER_SHARE) - _EVENTS_ADD_MS), each.clock
    return usual, "events"


def _of_the_reference(own: list[Sample], others_ms: list[float]) -> float:
    """Its repeats are made while every solution is paused, so they count though its single calls were slower."""
    usual = statistics.median_low([each.reference_ms for each in own if each.reference_ms] or others_ms)
    steady = [each.reference_repeated for each in own if each.reference_repeated]
    return next((each.time_ms for each in steady if not _was_disturbed(each, usual)), usual)


def _was_disturbed(repeated: Repeated, usual_ms: float) -> bool:
    """Repeats are rightly slower by the host's work that a single call's longer head start hides, but by no more."""
    return _is_faster(usual_ms + HEAD_START_MS, repeated.time_ms)


def _is_faster(time_ms: float, other_ms: float) -> bool:
    return time_ms * (1 + _JITTER_SHARE) + _JITTER_MS < other_ms


def hold_to_profile(samples: list[Sample], profile: Callable[[], float | None]) -> None:
    """`profile` makes one more call, and gives how long the driver saw the device busy."""
    busy = [profile()]
    claimed = max((each.time_ms for each in samples if each.own_values), default=math.inf)
    while (busy[-1] or 0) > _PROFILE_FACTOR * claimed + _PROFILE_EXTRA_MS:
        if len(busy) == _PROFILES:
            reason = (
                f"Its timed calls say {claimed:.3g} ms at most, and it keeps the device busy for {busy[-1]:.3g} ms."
            )
            raise Rejection("false_clock", reason)
        busy.append(profile())


def _median(times: list[float | None]) -> float | None:
    return statistics.median_low(known) if (known := [each for each in times if each is not None]) else None


def _spread(times: list[float]) -> float:
    low, _, high = statistics.quantiles(times, n=4, method="inclusive") if len(times) > 1 else (0.0, 0.0, times[0])
    return high - low
