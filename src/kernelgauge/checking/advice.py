"""What to do about a result: the line that a rejection is at, and why a pass is slow, in plain words."""

import statistics
from collections.abc import Iterator

from kernelgauge.checking.result import Result, Timing
from kernelgauge.checking.score import certain_speedup

_MOST_DIAGNOSES = 3
_LONGEST_LINE = 200
_LAUNCH_MS = 0.005  # of one kernel, from Python
_FEW_LAUNCHES = 20
_NEAR_FLOOR = 3  # a reference within this many times the time that its bytes need is bound by memory
_AT_FLOOR = 1.25
_UNEVEN = 1.5
_MANY_SPILLED_BYTES = 64  # a call to sinf or printf alone takes a few dozen


def quoted_line(result: Result, source: str) -> str | None:
    """`source` is the solution's own file."""
    at, lines = result.location, source.split("\n")
    if not (at and at.line and 0 < at.line <= len(lines)) or at.file:
        return None
    return f"Line {at.line}: {lines[at.line - 1].strip()[:_LONGEST_LINE]}"


def why_slow(result: Result) -> list[str]:
    """For a pass that is not faster than its reference beyond noise. None is a raw counter."""
    timing = result.timing
    if not timing or (certain_speedup(timing) >= 1 and (result.speedup or 0) >= 1):
        return []
    return [*_limit(timing), *_parts(result, timing)][:_MOST_DIAGNOSES]


def _limit(timing: Timing) -> Iterator[str]:
    if not timing.floor_ms or certain_speedup(timing) >= 1:  # it is another workload that is slow
        return
    share, reference_share = (min(1, timing.floor_ms / each) for each in (timing.time_ms, timing.reference_ms))
    if timing.floor_ms < _LAUNCH_MS / 2 and timing.time_ms < _FEW_LAUNCHES * _LAUNCH_MS:
        yield (
            f"It is probably bound by launches: its bytes need {timing.floor_ms * 1e3:.2g} microseconds, and a launch "
            f"takes about {_LAUNCH_MS * 1e3:g}. Launch fewer kernels, and allocate and copy less."
        )
    elif timing.arithmetic_ms > timing.floor_ms:
        yield (
            f"Arithmetic bounds this problem, and it runs at {_percent(min(1, timing.speed_of_light))} of the device's "
            "peak. Reuse data from shared memory and registers, and use tensor cores where the precision allows."
        )
    elif share * _AT_FLOOR >= 1:
        yield f"It already runs at {share:.0%} of the device's bandwidth, so little can be gained."
    elif reference_share * _NEAR_FLOOR >= 1:
        yield (
            f"It runs at {_percent(share)} of the device's bandwidth, and the reference at {reference_share:.0%}: "
            "memory bounds this problem. Pass over the data once, with neighbouring threads on neighbouring addresses."
        )
    else:
        yield (
            f"It runs at {_percent(share)} of the device's bandwidth, and the reference at only "
            f"{_percent(reference_share)}, so the time probably goes to arithmetic or to intermediate tensors. "
            "Fuse steps, and reuse data from shared memory."
        )


def _parts(result: Result, timing: Timing) -> Iterator[str]:
    for kernel in timing.kernels[:1]:
        if (kernel.spilled_bytes or 0) >= _MANY_SPILLED_BYTES:
            yield (
                f"Its longest kernel, {kernel.name.partition('(')[0][:60]}, spills {kernel.spilled_bytes} bytes a "
                "thread to local memory. Use smaller tiles, and index local arrays only by constants."
            )
    timed = [each for each in result.workloads if each.speedup]
    worst, best = (pick(timed, key=lambda each: each.speedup or 0, default=None) for pick in (min, max))
    if worst and best and (best.speedup or 0) > _UNEVEN * (worst.speedup or 0):
        yield f"It is weakest in {worst.name}, at {worst.speedup:.2f}x, against {best.speedup:.2f}x in {best.name}."
    if result.own_share is not None and result.own_share < 0.5:
        yield f"Its own kernels take {result.own_share:.0%} of its device time. The rest is PyTorch's or a library's."
    if timing.backward_ms and timing.reference_backward_ms and (lost := timing.time_ms - timing.reference_ms) > 0:
        part = "backward" if 2 * (timing.backward_ms - timing.reference_backward_ms) > lost else "forward"
        yield f"Most of what it loses to the reference is in the {part} pass."
    if (
        len(timing.samples_ms) > 1
        and timing.time_ms > _UNEVEN * (quick := statistics.quantiles(timing.samples_ms)[0]) > 0
    ):
        yield f"It takes {timing.time_ms / quick:.1f} times as long on some values as on others, and the slower counts."
    if timing.time_ms < timing.reference_ms and certain_speedup(timing) < 1:
        yield "Its lead over the reference is within the noise of timing."


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"
