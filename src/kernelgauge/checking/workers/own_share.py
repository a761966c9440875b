"""How much of a call's device time is in the solution's own kernels."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch._C._autograd import DeviceType


@dataclass
class Share:
    value: float | None = None
    busy_ms: float | None = None  # while anything ran on the device


@contextlib.contextmanager
def profiled(own_kernels: Callable[[], Callable[[str], bool]], share: Share) -> Iterator[None]:
    """The driver says which kernels ran, and for how long."""
    with torch.autograd.profiler.profile(use_device="cuda", use_kineto=True, use_cpu=False) as profile:
        yield
    is_own = own_kernels()
    events = [each for each in profile.kineto_results.events() if each.device_type() == DeviceType.CUDA]
    total = sum(each.duration_ns() for each in events)
    share.value = sum(each.duration_ns() for each in events if is_own(each.name())) / total if total else 0.0
    share.busy_ms = covered([(each.start_ns(), each.duration_ns()) for each in events]) / 1e6


def covered(spans: list[tuple[int, int]]) -> int:
    """Each is a start and a length. Streams overlap."""
    length = reached = 0
    for start, duration in sorted(spans):
        length += max(0, start + duration - max(start, reached))
        reached = max(reached, start + duration)
    return length
