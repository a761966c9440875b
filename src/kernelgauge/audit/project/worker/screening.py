"""Before a GPU makes a launch, the emulator runs a few of its blocks. The launch itself runs between guard bands."""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor, UntypedStorage
from torch.utils._pytree import tree_map_only

from kernelgauge.base.errors import UnsupportedError
from kernelgauge.build.artifacts import Extension
from kernelgauge.build.builder import build
from kernelgauge.devices.base import Device
from kernelgauge.devices.cudart import LoadedImage
from kernelgauge.devices.dry_run import DryRun
from kernelgauge.devices.facts import UNSAFE, Conditions, Observation
from kernelgauge.devices.module import loaded_briefly
from kernelgauge.languages.triton.calls import Tally
from kernelgauge.task.tensors import bytes_of

_MOST_TRIPS = 5_000  # of one Triton program. One that has more can't be shown to end.
_LARGEST_TABLE_BYTES = 2**24


class Unsafe(RuntimeError):
    """It was not launched, or the GPU stopped it."""


class Screen:
    def __init__(self, device: Device, *, tries_first: bool = True) -> None:
        self._device, self._tries_first = device, tries_first
        self._passed: set[str] = set()
        self.conditions = Conditions()
        self.seconds: float | None = None
        self.stray_writes = self.device_lost = False

    def start(self, conditions: Conditions, seconds: float | None) -> None:
        """A test. `seconds` is what it takes on the original."""
        self.conditions, self.seconds, self.stray_writes = conditions, seconds, False

    def launch_triton(self, run: Callable[..., Any], kernel: Any, grid: Any, args: Any, kwargs: Any) -> Any:
        if self._tries_first:
            self._try_triton(kernel, run(kernel, *args, grid=grid, warmup=True, **kwargs), grid, args, kwargs)
        with self._between_bands((args, kwargs), ()) as (args, kwargs):
            return run(kernel, *args, grid=grid, warmup=False, **kwargs)

    def call_extension(
        self, function: Callable[..., Any], extension: Extension, image: LoadedImage, args: Any, kwargs: Any
    ) -> Any:
        if self._tries_first:
            self._try_extension(extension, function.__name__, args, kwargs)
        with self._between_bands((args, kwargs), [image]) as (args, kwargs), self._device.solution_scope():
            return function(*args, **kwargs)

    def _try_triton(self, kernel: Any, compiled: Any, grid: Any, args: Any, kwargs: Any) -> None:
        """Floats read as zeros. Integers keep their values, since addresses are made from those."""
        from kernelgauge.compat.triton_launcher import as_launched
        from kernelgauge.languages.triton.interpreter import interpret
        from kernelgauge.languages.triton.launches import grid_and_arguments

        (sizes, arguments), seen = grid_and_arguments(kernel, grid, args, kwargs), hashlib.sha256()
        memories: dict[UntypedStorage, Tensor] = {}

        def stand_in(tensor: Tensor) -> Tensor:
            if (storage := tensor.untyped_storage()) not in memories:
                if tensor.is_floating_point() or storage.nbytes() > _LARGEST_TABLE_BYTES:
                    memories[storage] = torch.empty(storage.nbytes(), dtype=torch.uint8, device="meta")
                else:
                    memories[storage] = bytes_of(storage).to("cpu", copy=True)
                    seen.update(memories[storage].numpy().data)
            seen.update(repr((storage.nbytes(), list(memories).index(storage), _layout(tensor))).encode())
            return _over(memories[storage], tensor)

        with torch._C.DisableTorchFunction():
            arguments = {name: as_launched(each, stand_in) for name, each in arguments.items()}
            seen.update(repr((compiled.hash, sizes, tree_map_only(Tensor, _layout, arguments))).encode())
            if min(sizes) < 1 or seen.hexdigest() in self._passed:
                return
            tally = Tally(dry_run=True, dry_run_trips=_MOST_TRIPS)
            try:
                interpret(kernel, compiled, sizes, arguments, tally)
            except UnsupportedError as gap:
                raise Unsafe(str(gap)) from None
        tally.add_to(observation := Observation())
        _require_safe(observation, gave_up=tally.cut_short)
        self._passed.add(seen.hexdigest())

    def _try_extension(self, extension: Extension, name: str, args: Any, kwargs: Any) -> None:
        with torch._C.DisableTorchFunction():
            memories = functools.cache(lambda each: torch.empty(each.nbytes(), dtype=torch.uint8, device="meta"))
            args, kwargs = tree_map_only(Tensor, lambda e: _over(memories(e.untyped_storage()), e), (args, kwargs))
            key = repr((hash(extension), name, tree_map_only(Tensor, _layout, (args, kwargs))))
        if key in self._passed:
            return
        target = replace(self._device.target, kind="emulator", keeps_loads=True)
        try:
            with loaded_briefly(build(extension, target), self._dry_run.runtime) as module:
                seen = self._dry_run.observe(lambda: getattr(module, name)(*args, **kwargs), [], Conditions())[1]
        except UnsupportedError as gap:
            raise Unsafe(str(gap)) from None
        _require_safe(seen, gave_up=self._dry_run.gave_up(seen.effort))
        if seen.error and "meta" in seen.error.lower():
            raise Unsafe(f"its host code needs data ({seen.error})")
        self._passed.add(key)

    @functools.cached_property
    def _dry_run(self) -> DryRun:
        return DryRun()

    @contextlib.contextmanager
    def _between_bands(self, arguments: Any, images: Sequence[LoadedImage]) -> Iterator[Any]:
        """The screen lets a near miss through, so that memory must exist. It holds zeros, which flatter no test."""
        copies: dict[UntypedStorage, Tensor] = {}

        def copy(tensor: Tensor) -> Tensor:
            if tensor.device != self._device.torch_device or not tensor.numel():
                return tensor
            if (storage := tensor.untyped_storage()) not in copies:
                copies[storage] = self._device.guarded_bytes(storage.nbytes()).copy_(bytes_of(storage))
            return _over(copies[storage], tensor)

        self._device.begin(Conditions(order=self.conditions.order), self.seconds, images)
        try:
            with torch._C.DisableTorchFunction():
                moved = tree_map_only(Tensor, copy, arguments)
            yield moved
        finally:
            seen = self._device.end()
            self.stray_writes |= seen.stray_writes
            self.device_lost |= seen.device_lost
        if seen.unsafe:
            raise Unsafe(f"on the GPU, {seen.error}")
        with torch._C.DisableTorchFunction():
            for storage, memory in copies.items():
                bytes_of(storage).copy_(memory)


def _require_safe(seen: Observation, *, gave_up: bool) -> None:
    if seen.unsafe or gave_up:
        raise Unsafe(seen.error or (UNSAFE if seen.unsafe else "it may not finish"))


def _layout(tensor: Tensor) -> str:
    return repr((tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset()))


def _over(memory: Tensor, like: Tensor) -> Tensor:
    """The same view, of these bytes in place of its own storage's."""
    offset = int(memory.storage_offset()) // like.element_size() + int(like.storage_offset())
    empty = torch.empty(0, dtype=like.dtype, device=memory.device)
    return empty.set_(memory.untyped_storage(), offset, like.shape, like.stride())
