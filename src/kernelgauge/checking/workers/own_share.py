"""How much of a call's device time is in the solution's own kernels, and in each kernel."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from kernelgauge.checking.result import KernelTime
from kernelgauge.compat.torch_profiler import device_events, device_profile, whole_numbers_of

_MOST_KERNELS, LONGEST_NAME = 20, 200
_OCCUPANCY = "est. achieved occupancy %"


@dataclass
class Share:
    value: float | None = None
    busy_ms: float | None = None  # while anything ran on the device
    kernels: list[KernelTime] = field(default_factory=list)


@contextlib.contextmanager
def profiled(own_kernels: Callable[[], Callable[[str], bool]], share: Share) -> Iterator[None]:
    """The driver says which kernels ran, and for how long."""
    with device_profile() as profile:
        yield
    is_own = own_kernels()
    events = device_events(profile)
    total = sum(each.duration_ns() for each in events)
    share.value = sum(each.duration_ns() for each in events if is_own(each.name())) / total if total else 0.0
    share.busy_ms = covered([(each.start_ns(), each.duration_ns()) for each in events]) / 1e6
    share.kernels = by_kernel(events, is_own)


def by_kernel(events: list[Any], is_own: Callable[[str], bool]) -> list[KernelTime]:
    """A kernel's registers and occupancy are those of its longest launch."""
    launches = defaultdict(list)
    for event in sorted(events, key=lambda each: -each.duration_ns()):
        launches[event.name()].append(event)
    kernels = []
    for name, same in launches.items():
        facts, time_ms = whole_numbers_of(same[0]), sum(each.duration_ns() for each in same) / 1e6
        kernel = KernelTime(name[:LONGEST_NAME], is_own(name), len(same), time_ms, facts.get("registers per thread"))
        kernel.occupancy = facts[_OCCUPANCY] / 100 if _OCCUPANCY in facts else None
        kernels.append(kernel)
    return sorted(kernels, key=lambda each: -each.time_ms)[:_MOST_KERNELS]


def covered(spans: list[tuple[int, int]]) -> int:
    """Each is a start and a length. Streams overlap."""
    length = reached = 0
    for start, duration in sorted(spans):
        length += max(0, start + duration - max(start, reached))
        reached = max(reached, start + duration)
    return length
