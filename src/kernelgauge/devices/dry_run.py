"""The emulator at full size, with no data: to learn whether a kernel's addresses stay in bounds there.

Tensors are on the meta device, so PyTorch's operators cost nothing. Kernels get buffers of the true sizes that take no
memory until touched, and run a few blocks of each grid, the first and the last among them.
"""

import contextlib
import ctypes
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from kernelgauge.devices.cudart import LoadedImage
from kernelgauge.devices.emulator import Disguise, Emulator, NativeConditions
from kernelgauge.devices.facts import FORWARD_ORDER, Conditions, Observation
from kernelgauge.task.workload import META

_TRIPS_A_LAUNCH = 8_000_000


class DryRun(Emulator):
    def __init__(self) -> None:
        super().__init__()
        self.torch_device = META
        self._buffers: dict[torch.UntypedStorage, torch.Tensor] = {}

    def address_of(self, tensor: torch.Tensor) -> int:
        storage = tensor.untyped_storage()
        if storage not in self._buffers:
            self._buffers[storage] = self.guarded_bytes(max(1, storage.nbytes()))
        return self._buffers[storage].data_ptr() + int(tensor.storage_offset()) * tensor.element_size()

    def gave_up(self, effort: float) -> bool:
        """Whether the last launch was cut short within a block."""
        return effort > _TRIPS_A_LAUNCH

    def guarded_copy(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor

    @contextlib.contextmanager
    def solution_scope(self) -> Iterator[None]:
        self._enter_dry_run()  # a constructor may launch kernels too
        with self.cuda.installed(), META, _WithoutData(self):
            yield

    def begin(self, conditions: Conditions, baseline_effort: float | None, images: Sequence[LoadedImage]) -> None:
        self._enter_dry_run()

    def end(self) -> Observation:
        observation = super().end()
        self._buffers.clear()
        return observation

    def _enter_dry_run(self) -> None:
        self.runtime.api.kg_begin(ctypes.byref(NativeConditions(_TRIPS_A_LAUNCH, FORWARD_ORDER, False, True)))


class _WithoutData(Disguise):
    def __init__(self, device: DryRun) -> None:
        super().__init__(device)
        self._address_of = device.address_of

    def needs_guard(self, name: str, result: torch.Tensor, args: tuple[Any, ...]) -> bool:
        return False

    def call(self, func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = getattr(func, "__name__", "")
        if name == "data_ptr" and args[0].is_meta:
            return self._address_of(args[0])
        if name in ("item", "__float__") and args[0].is_meta and args[0].is_floating_point():
            return 1.0  # a scale or a bias that is passed as a number: no address depends on it
        return super().call(func, args, kwargs)
