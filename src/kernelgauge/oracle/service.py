"""The base of every worker that consults the oracle."""

import contextlib
import functools
import gc
from collections.abc import Iterator

import torch

from kernelgauge.base.errors import OutOfMemoryError
from kernelgauge.build import preload  # noqa: F401
from kernelgauge.compat.torch_errors import is_out_of_memory
from kernelgauge.devices.base import Device
from kernelgauge.devices.choice import DeviceKind, open_device
from kernelgauge.oracle.kernels import Kernels
from kernelgauge.task.task import Task

_KEPT_BYTES = 2**31


class OracleService:
    """The device is opened in the first call that needs it, so that a failure reaches the caller as a message."""

    owns_process = True

    def __init__(self, kind: DeviceKind) -> None:
        self._kind = kind

    @functools.cached_property
    def _device(self) -> Device:
        device = open_device(self._kind)
        # Or a few bytes cut from a freed answer would keep its gigabytes from the system.
        if device.can.has_own_memory and self.owns_process:
            torch._C._accelerator_setAllocatorSettings("max_split_size_mb:1024")
        return device

    @functools.cached_property
    def _kernels(self) -> Kernels:
        return Kernels(self._device)

    def _return_memory(self) -> None:
        """Between problems. The GPU may have other users."""
        if self._device.can.has_own_memory and torch.cuda.memory_reserved() > _KEPT_BYTES:
            if torch.cuda.memory_allocated() > _KEPT_BYTES:
                gc.collect()
            torch.cuda.empty_cache()

    @contextlib.contextmanager
    def _memory_blamed(self, task: Task | None = None) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            if task is None:
                raise OutOfMemoryError("The device has run out of memory. Stop whatever else holds it.") from None
            raise OutOfMemoryError(
                f"The problem {task.name} is too large for the {self._device.name}'s memory. Lower its sizes."
            ) from None
