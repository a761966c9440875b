"""`torch.cuda`, as a solution sees it on the emulator."""

import contextlib
import ctypes
import types
from collections.abc import Callable, Iterator
from ctypes import byref, c_void_p
from typing import Any, NoReturn

import torch

from kernelgauge.base.errors import UnsupportedError
from kernelgauge.compat.torch_cuda import cuda_replaced
from kernelgauge.devices.cudart import Runtime
from kernelgauge.devices.emulated_graphs import Graphs

_NON_BLOCKING = 1
_MEMORY_BYTES = 80 * 2**30
# PyTorch's name for each, and its cudaDeviceAttr.
_ATTRIBUTES = {
    "major": 75,
    "minor": 76,
    "warp_size": 10,
    "multi_processor_count": 16,
    "max_threads_per_block": 1,
    "max_threads_per_multi_processor": 39,
    "shared_memory_per_block": 8,
    "shared_memory_per_block_optin": 97,
    "shared_memory_per_multiprocessor": 81,
    "L2_cache_size": 38,
}
# These read no element, so they need not wait for a stream's queued kernels.
_NO_DATA = {"data_ptr", "size", "stride", "dim", "numel", "is_contiguous", "contiguous", "view", "empty", "empty_like"}
_READS_BACK = {"cpu", "tolist", "numpy", "__array__"}  # on the CPU, these call no operator


def _no_graphed_callables(*_: object, **__: object) -> NoReturn:
    raise UnsupportedError("the emulator can't run this solution: it uses make_graphed_callables")


class EmulatedCuda:
    def __init__(self, runtime: Runtime) -> None:
        api, cuda = runtime.api, self
        self._api = api
        self._graphs = Graphs(api, lambda: self.current)
        check = self._graphs.check

        class Event:
            def __init__(self, *_: object, **__: object) -> None:
                self.handle = c_void_p()
                api.cudaEventCreate(byref(self.handle))

            def record(self, stream: Any = None) -> None:
                api.cudaEventRecord(self.handle, (stream or cuda.current).handle)

            def wait(self, stream: Any = None) -> None:
                api.cudaStreamWaitEvent((stream or cuda.current).handle, self.handle, 0)

            def synchronize(self) -> None:
                check(api.cudaEventSynchronize(self.handle))

            def query(self) -> bool:
                return bool(api.cudaEventQuery(self.handle) == 0)

            def elapsed_time(self, end: object) -> float:
                return 1.0  # there is no clock here; a solution that tunes itself may pick any variant

        class Stream:
            device = torch.device("cuda", 0)

            def __init__(self, *_: object, flags: int = _NON_BLOCKING, **__: object) -> None:
                self.handle = c_void_p()
                api.cudaStreamCreateWithFlags(byref(self.handle), flags)
                self.cuda_stream = self.handle.value
                self._before: list[Stream] = []

            def __deepcopy__(self, memo: object) -> "Stream":
                return self

            def __enter__(self) -> "Stream":
                self._before.append(cuda.current)
                cuda.current = self
                return self

            def __exit__(self, *_: object) -> None:
                cuda.current = self._before.pop()

            def synchronize(self) -> None:
                check(api.cudaStreamSynchronize(self.handle))

            def query(self) -> bool:
                return bool(api.cudaStreamQuery(self.handle) == 0)

            def record_event(self, event: Event | None = None) -> Event:
                event = event or Event()
                event.record(self)
                return event

            def wait_event(self, event: Event) -> None:
                event.wait(self)

            def wait_stream(self, other: "Stream") -> None:
                self.wait_event(other.record_event())

        self.default = Stream(flags=0)
        self.current: Stream = self.default
        self.classes: list[type] = [Event, Stream, self._graphs.graph_class]
        self._blas = c_void_p()
        api.cublasCreate(byref(self._blas))
        self._replacements: dict[str, object] = {
            "Event": Event,
            "Stream": Stream,
            "stream": lambda stream: stream or contextlib.nullcontext(),
            "current_stream": lambda device=None: self.current,
            "default_stream": lambda device=None: self.default,
            "set_stream": lambda stream: setattr(self, "current", stream),
            "synchronize": lambda device=None: check(api.cudaDeviceSynchronize()),
            "current_blas_handle": self._blas_handle,
            "is_available": lambda: True,
            "is_bf16_supported": lambda *_, **__: True,
            "device_count": lambda: 1,
            "current_device": lambda: 0,
            "set_device": lambda device: None,
            "device": contextlib.nullcontext,
            "get_device_name": lambda device=None: "emulator",
            "get_device_capability": lambda device=None: (9, 0),
            "get_device_properties": self._properties,
            "mem_get_info": lambda device=None: (_MEMORY_BYTES, _MEMORY_BYTES),
            "make_graphed_callables": _no_graphed_callables,
            **self._graphs.replacements,
        }
        # Solutions call these directly, to save a microsecond.
        self._internals = {
            "_CUDAGraph": self._graphs.graph_class,
            "_cuda_getCurrentRawStream": lambda device: self.current.cuda_stream,
        }

    def _properties(self, device: object = None) -> types.SimpleNamespace:
        properties = types.SimpleNamespace(name="emulator", total_memory=_MEMORY_BYTES, regs_per_multiprocessor=2**16)
        for name, attribute in _ATTRIBUTES.items():
            value = ctypes.c_int()
            self._api.cudaDeviceGetAttribute(byref(value), attribute, 0)
            setattr(properties, name, value.value)
        return properties

    def _blas_handle(self) -> int | None:
        self._api.cublasSetStream(self._blas, self.current.handle)
        return self._blas.value

    def before_operator(self, name: str) -> None:
        """PyTorch's own operators run at once, so whatever is ahead of them on their stream must run first."""
        if self.current is self.default or name in _NO_DATA:
            return
        if name in _READS_BACK or not self._graphs.is_recording():
            self.current.synchronize()

    def submit(self, work: Callable[[], object]) -> None:
        """Work for the current stream: done now, or at each replay of the graph that is being captured."""
        self.before_operator("launch")
        self._graphs.submit(work)

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        try:
            with cuda_replaced(self._replacements, self._internals):
                yield
        finally:
            self._graphs.abandon()
            self.current = self.default
