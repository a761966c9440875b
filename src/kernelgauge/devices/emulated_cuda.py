"""`torch.cuda`, as a solution sees it on the emulator."""

import contextlib
import ctypes
import types
from collections.abc import Iterator
from ctypes import byref, c_void_p
from typing import Any, NoReturn

import torch

from kernelgauge.base.errors import UnsupportedError
from kernelgauge.compat.torch_cuda import cuda_replaced
from kernelgauge.devices.cudart import Runtime

_NON_BLOCKING = 1
_PROCESSORS_ATTRIBUTE = 16  # cudaDevAttrMultiProcessorCount
# These read no element, so they need not wait for a stream's queued kernels.
_NO_DATA = {"data_ptr", "size", "stride", "dim", "numel", "is_contiguous", "contiguous", "view", "empty", "empty_like"}


def _no_graphs(*_: object, **__: object) -> NoReturn:
    raise UnsupportedError("the emulator can't run this solution: it uses CUDA graphs")


class EmulatedCuda:
    def __init__(self, runtime: Runtime) -> None:
        api, cuda = runtime.api, self
        self._api = api

        class Event:
            def __init__(self, *_: object, **__: object) -> None:
                self.handle = c_void_p()
                api.cudaEventCreate(byref(self.handle))

            def record(self, stream: Any = None) -> None:
                api.cudaEventRecord(self.handle, (stream or cuda.current).handle)

            def wait(self, stream: Any = None) -> None:
                api.cudaStreamWaitEvent((stream or cuda.current).handle, self.handle, 0)

            def synchronize(self) -> None:
                api.cudaEventSynchronize(self.handle)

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
                api.cudaStreamSynchronize(self.handle)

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

        self.default = self.current = Stream(flags=0)
        self.classes: list[type] = [Event, Stream]
        self._blas = c_void_p()
        api.cublasCreate(byref(self._blas))
        self._replacements: dict[str, object] = {
            "Event": Event,
            "Stream": Stream,
            "stream": lambda stream: stream or contextlib.nullcontext(),
            "current_stream": lambda device=None: self.current,
            "default_stream": lambda device=None: self.default,
            "set_stream": lambda stream: setattr(self, "current", stream),
            "synchronize": lambda device=None: api.cudaDeviceSynchronize(),
            "current_blas_handle": self._blas_handle,
            "is_available": lambda: True,
            "is_bf16_supported": lambda *_, **__: True,
            "is_current_stream_capturing": lambda: False,
            "device_count": lambda: 1,
            "current_device": lambda: 0,
            "set_device": lambda device: None,
            "device": contextlib.nullcontext,
            "get_device_name": lambda device=None: "emulator",
            "get_device_capability": lambda device=None: (9, 0),
            "get_device_properties": self._properties,
            **dict.fromkeys(("CUDAGraph", "graph", "make_graphed_callables"), _no_graphs),
        }

    def _properties(self, device: object = None) -> types.SimpleNamespace:
        processors = ctypes.c_int()
        self._api.cudaDeviceGetAttribute(byref(processors), _PROCESSORS_ATTRIBUTE, 0)
        properties = types.SimpleNamespace(name="emulator", major=9, minor=0, warp_size=32, total_memory=80 * 2**30)
        properties.multi_processor_count, properties.max_threads_per_multi_processor = processors.value, 2048
        return properties

    def _blas_handle(self) -> int | None:
        self._api.cublasSetStream(self._blas, self.current.handle)
        return self._blas.value

    def before_operator(self, name: str) -> None:
        """PyTorch's own operators run at once, so whatever is ahead of them on their stream must run first."""
        if self.current is not self.default and name not in _NO_DATA:
            self.current.synchronize()

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        try:
            with cuda_replaced(self._replacements):
                yield
        finally:
            self.current = self.default
