"""Move the tensors that a solution makes into guarded memory."""

from collections.abc import Callable
from typing import Any

import torch

from kernelgauge.devices.base import Device
from kernelgauge.task.placement import Placement

UNWRITTEN = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_ZEROED = {"zeros", "zeros_like", "new_zeros"}
_OTHER_BUFFERS = {"ones", "ones_like", "new_ones", "full", "full_like", "new_full", "clone"}


def makes_buffer(name: str) -> bool:
    return name in UNWRITTEN or name in _ZEROED or name in _OTHER_BUFFERS


class Guarding(Placement):
    """Guards the tensors that are made as buffers for a kernel to write."""

    def __init__(self, device: Device) -> None:
        super().__init__(device.torch_device)
        self._device = device

    def needs_guard(self, name: str, result: torch.Tensor, args: tuple[Any, ...]) -> bool:
        return makes_buffer(name)

    def call(self, func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = func(*args, **kwargs)
        if type(result) is not torch.Tensor or result.device != self.device or result.layout != torch.strided:
            return result
        name = getattr(func, "__name__", "").partition(".")[0]
        if not result.numel() or result.requires_grad or "out" in kwargs or not self.needs_guard(name, result, args):
            return result
        if name not in UNWRITTEN and name not in _ZEROED:
            return self._device.guarded_copy(result)
        layout = result.shape, result.stride(), result.dtype
        del result  # it may be a tenth of a GPU's memory
        guarded = self._device.guarded_empty(*layout)
        return guarded.zero_() if name in _ZEROED else guarded
