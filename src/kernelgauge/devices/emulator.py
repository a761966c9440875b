"""The emulator: CUDA on the CPU. Its runtime is in build/native/emulator."""

import contextlib
import ctypes
import fcntl
import functools
import mmap
import os
import resource
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from kernelgauge.base.errors import UnsupportedError
from kernelgauge.build.artifacts import EMULATOR
from kernelgauge.devices.base import Device
from kernelgauge.devices.capabilities import EMULATED
from kernelgauge.devices.cudart import LoadedImage
from kernelgauge.devices.emulated_cuda import EmulatedCuda
from kernelgauge.devices.facts import Conditions, Observation
from kernelgauge.devices.guarding import Guarding, makes_buffer
from kernelgauge.task.tensors import bytes_of, storages_in, tensors_in
from kernelgauge.task.workload import CPU

# A hang is counted in loop trips and not in seconds, so that a verdict is the same on every machine.
_TRIPS_FACTOR = 32
_TRIPS_EXTRA = 200_000
_UNLIMITED_TRIPS = 2**62
_NOT_SUPPORTED = 801  # cudaErrorNotSupported: a kernel reached an instruction that the emulator lacks
_CUDA_0 = torch.device("cuda", 0)
_DISGUISE = {"is_cuda": True, "is_cpu": False, "device": _CUDA_0}


class NativeConditions(ctypes.Structure):
    _fields_ = [("max_trips", ctypes.c_longlong), *((name, ctypes.c_uint) for name in ("order", "poison", "dry_run"))]


class _Report(ctypes.Structure):
    _fields_ = [("trips", ctypes.c_longlong), *((name, ctypes.c_int) for name in ("stray_writes", "unsafe", "error"))]


class Emulator(Device):
    emulated, can = True, EMULATED
    memory_bytes = 2**32  # the least that a worker is allowed

    def __init__(self) -> None:
        super().__init__("emulator", EMULATOR, CPU)
        self.cuda = EmulatedCuda(self.runtime)
        self._poison = True
        self.operator_elements = 0  # read and written by PyTorch's operators for a solution: a measure of their work

    def count_operator(self, elements: int) -> None:
        self.operator_elements += elements

    def guarded_bytes(self, count: int) -> torch.Tensor:
        address = ctypes.c_void_p()
        if self.runtime.api.cudaMalloc(ctypes.byref(address), ctypes.c_size_t(count)):
            if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
                raise UnsupportedError(
                    "`ulimit -v` leaves the emulator no room for its guards, which take addresses but no memory. "
                    "Cap memory with `ulimit -d` instead."
                )
            raise MemoryError(f"the emulator can't allocate {count} bytes")
        memory = memoryview((ctypes.c_char * count).from_address(address.value or 0))
        weakref.finalize(memory.obj, self.runtime.api.cudaFreeAsync, address, None)
        return torch.frombuffer(memory, dtype=torch.uint8)

    def make_unwritten(self, storage: torch.UntypedStorage) -> None:
        bytes_of(storage).fill_(0xFF if self._poison else 0)

    def create_shared(self, size_bytes: int) -> tuple[int, torch.Tensor]:
        descriptor = os.memfd_create("exchange", os.MFD_ALLOW_SEALING)
        os.ftruncate(descriptor, size_bytes)
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)  # or the other side could fault this one
        return descriptor, self.map_shared(descriptor, size_bytes)

    def map_shared(self, descriptor: int, size_bytes: int) -> torch.Tensor:
        return torch.frombuffer(mmap.mmap(descriptor, size_bytes), dtype=torch.uint8)

    @contextlib.contextmanager
    def solution_scope(self) -> Iterator[None]:
        with self.cuda.installed(), Disguise(self):
            yield

    def begin(self, conditions: Conditions, baseline_effort: float | None, images: Sequence[LoadedImage]) -> None:
        self._poison = conditions.poison
        trips = _UNLIMITED_TRIPS if baseline_effort is None else int(_TRIPS_EXTRA + _TRIPS_FACTOR * baseline_effort)
        self.runtime.api.kg_begin(ctypes.byref(NativeConditions(trips, conditions.order, conditions.poison)))

    def end(self) -> Observation:
        report = _Report()
        self.runtime.api.kg_end(ctypes.byref(report))
        if report.error == _NOT_SUPPORTED:
            raise UnsupportedError(self.runtime.api.cudaGetErrorString(report.error).decode())
        return Observation(
            error=self.runtime.error_text(report.error) if report.error else None,
            unsafe=bool(report.error or report.unsafe),
            stray_writes=bool(report.stray_writes),
            effort=report.trips,
            device_error=bool(report.error),
        )


class Disguise(Guarding):
    """CPU tensors say that they are on CUDA. All are guarded, since a stray write here could hit the interpreter."""

    def __init__(self, emulator: Emulator) -> None:
        super().__init__(emulator)
        self._emulator = emulator

    def needs_guard(self, name: str, result: torch.Tensor, args: tuple[Any, ...]) -> bool:
        storage = result.untyped_storage()
        return name != "__get__" and storage.resizable() and not result._is_view() and storage not in storages_in(args)

    def call(self, func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = getattr(func, "__name__", "")
        if name == "__get__":
            attribute = getattr(func.__self__, "__name__", "")  # type: ignore[attr-defined]
            return _DISGUISE[attribute] if attribute in _DISGUISE else func(*args, **kwargs)
        if name == "get_device":
            return 0
        if name in ("pin_memory", "record_stream"):
            return args[0]
        kwargs.pop("pin_memory", None)
        self._emulator.cuda.before_operator(name)
        result = super().call(func, args, kwargs)
        if type(result) is torch.Tensor and result.grad_fn and result.numel() and self.needs_guard(name, result, args):
            result.data = self._emulator.guarded_copy(result.detach())  # it keeps its place in the graph
        if not makes_buffer(name) and (outputs := tensors_in(result)):
            inputs = tensors_in(args)
            is_view = not name.endswith("_") and not storages_in(outputs).isdisjoint(storages_in(inputs))
            if not is_view:
                elements = sum(each.numel() for each in outputs + inputs)
                self._emulator.cuda.submit(functools.partial(self._emulator.count_operator, elements))
        return result
