"""How much of a call's device time is in the solution's own kernels."""

import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch

_LIBRARIES = re.compile(r"(at|at_cuda_detail|c10|cutlass\w*|cudnn\w*|cublas\w*)::")


@dataclass
class Share:
    value: float | None = None


@contextlib.contextmanager
def profiled(own_names: Callable[[], set[str]], share: Share) -> Iterator[None]:
    """The driver says which kernels ran, and for how long."""
    with torch.autograd.profiler.profile(use_device="cuda", use_kineto=True, use_cpu=False) as profile:
        yield
    own = total = 0
    defined = own_names()
    for event in profile.kineto_results.events():
        if event.device_type() == torch._C._autograd.DeviceType.CUDA:
            name = event.name().removeprefix("void ").replace("(anonymous namespace)::", "")
            is_own = re.split(r"[<(]", name)[0].rpartition("::")[2] in defined and not _LIBRARIES.match(name)
            own, total = own + event.duration_ns() * is_own, total + event.duration_ns()
    share.value = own / total if total else 0.0
