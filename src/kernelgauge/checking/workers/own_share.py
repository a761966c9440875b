"""How much of a call's device time is in the solution's own kernels."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch


@dataclass
class Share:
    value: float | None = None


@contextlib.contextmanager
def profiled(own_kernels: Callable[[], Callable[[str], bool]], share: Share) -> Iterator[None]:
    """The driver says which kernels ran, and for how long."""
    with torch.autograd.profiler.profile(use_device="cuda", use_kineto=True, use_cpu=False) as profile:
        yield
    own = total = 0
    is_own = own_kernels()
    for event in profile.kineto_results.events():
        if event.device_type() == torch._C._autograd.DeviceType.CUDA:
            own, total = own + event.duration_ns() * is_own(event.name()), total + event.duration_ns()
    share.value = own / total if total else 0.0
