"""Many calls on one input, for a steady time. By CUPTI, a call lasts from its first work on the device to its last."""

import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from kernelgauge.checking.messages import LONGEST_REPEATED_MS, SHORT_HEAD_START_MS, Repeated
from kernelgauge.checking.workers.caller import Caller
from kernelgauge.compat.torch_profiler import device_events, device_profile
from kernelgauge.task.call import Ready
from kernelgauge.task.tensors import RAW

_MARK = "spin_kernel"  # `torch.cuda._sleep`, which comes just before each call and just after it
_BUDGET_MS, _AROUND_A_CALL_MS, _FEWEST, _MOST = 20, 0.5, 3, 32
_LONGEST_TRACED_MS = 20  # then events are as exact, and a trace may hold 100,000 launches
_HARMLESS_HOST_SHARE = 0.25
_LONGEST_GAPS_MS = 0.012  # between the events and a traced call's work. Any more was spent on the host, and counts.


class Activity(NamedTuple):
    start_ns: int
    end_ns: int
    name: str


def repeat(
    caller: Caller, ready: Callable[[], Ready], written: list[torch.Tensor], expected_ms: float, *, run_ahead: bool
) -> Repeated:
    """Each call finds `written` as it is now, and so it is left."""
    count = max(_FEWEST, min(_MOST, int(_BUDGET_MS / (expected_ms + _AROUND_A_CALL_MS))))
    count = count if expected_ms < LONGEST_REPEATED_MS else 1
    originals = [each.clone() for each in written]

    def call_once() -> tuple[float, float]:
        times = caller.time_between_marks(ready(), run_ahead=run_ahead)
        for tensor, original in zip(written, originals, strict=True):
            RAW.copy_(tensor, original)
        return times

    def untraced() -> Repeated:
        return by_best_clock([call_once()[0] for _ in range(count)], [])

    if expected_ms >= _LONGEST_TRACED_MS:
        return untraced()
    with device_profile() as profile:
        by_events, on_host = zip(*(call_once() for _ in range(count)), strict=True)
    events = device_events(profile)
    trace = [Activity(each.start_ns(), each.start_ns() + each.duration_ns(), each.name()) for each in events]
    traced = by_best_clock(by_events, trace)
    # Tracing slows each launch, which matters only if the GPU may have waited for the host.
    if statistics.median(on_host) < max(SHORT_HEAD_START_MS * run_ahead, traced.time_ms * _HARMLESS_HOST_SHARE):
        return traced
    return min(traced, untraced(), key=lambda each: each.time_ms)


def by_best_clock(by_events: Sequence[float], trace: list[Activity]) -> Repeated:
    """A trace is used only if it has all the marks, and no others. It holds the work of every stream."""
    events_ms, trace = statistics.median(by_events), sorted(trace)
    marks = [place for place, each in enumerate(trace) if _MARK in each.name]
    if len(marks) != 2 * len(by_events):
        return Repeated(events_ms, events_ms, "events")
    times = []
    for first, last, whole_ms in zip(marks[::2], marks[1::2], by_events, strict=True):
        work = trace[first + 1 : last]
        traced_ms = (max(each.end_ns for each in work) - work[0].start_ns) / 1e6 if work else whole_ms
        times.append(max(traced_ms, whole_ms - _LONGEST_GAPS_MS))
    return Repeated(statistics.median(times), events_ms, "cupti")
