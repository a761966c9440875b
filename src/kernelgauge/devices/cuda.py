"""A GPU: NVIDIA's, or AMD's behind build/native/rocm, which PyTorch's ROCm build calls "cuda" too."""

import contextlib
import ctypes
import time
from collections.abc import Iterator, Sequence

import torch
from cuda.bindings import driver

from kernelgauge.build.artifacts import Target
from kernelgauge.devices import cuda_shared
from kernelgauge.devices.base import Device
from kernelgauge.devices.capabilities import of_a_gpu
from kernelgauge.devices.cudart import LoadedImage
from kernelgauge.devices.facts import Conditions, Observation
from kernelgauge.devices.guard_bands import Bands, lacks_bands
from kernelgauge.devices.guarding import Guarding

_DEADLINE_FACTOR = 16
_DEADLINE_EXTRA_S = 0.25
_FIRST_DEADLINE_S = 60.0
_HARMLESS_STACK_BYTES = 1024  # more for each thread: a quarter of a gigabyte in all


class _Dim3(ctypes.Structure):
    _fields_ = [("x", ctypes.c_uint), ("y", ctypes.c_uint), ("z", ctypes.c_uint)]


class _Supervision(ctypes.Structure):
    """Mirrors build/native/nvrtc/supervised.h."""

    _fields_ = [("deadline_ns", ctypes.c_uint64), *((each, ctypes.c_uint) for each in ("order", "overdue", "poison"))]


def set_precision(tf32: bool, in_convolutions: bool = False) -> None:
    torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = tf32, tf32 or in_convolutions


def _target() -> Target:
    if torch.version.hip:
        properties = torch.cuda.get_device_properties(0)
        return Target("rocm", properties.gcnArchName, supervised=True, lanes=properties.warp_size)
    major, minor = torch.cuda.get_device_capability()
    return Target("cuda", f"sm_{major}{minor}", supervised=True)


class Cuda(Device):
    emulated = False

    def __init__(self) -> None:
        super().__init__(torch.cuda.get_device_name(), _target(), torch.device("cuda", 0))
        self.can = of_a_gpu(has_sanitizer=self.target.kind == "cuda")
        set_precision(tf32=False)
        self.memory_bytes = torch.cuda.get_device_properties(0).total_memory
        self._bands = Bands(self.torch_device)
        self._images: Sequence[LoadedImage] = ()
        self._started = 0.0

    def guarded_bytes(self, count: int) -> torch.Tensor:
        return self._bands.allocate(count)

    def make_unwritten(self, storage: torch.UntypedStorage) -> None:
        self._bands.make_unwritten(storage)

    def lacks_bands(self, tensor: torch.Tensor) -> bool:
        return lacks_bands(tensor)

    @contextlib.contextmanager
    def returning_local_memory(self) -> Iterator[None]:
        if self.target.kind != "cuda":
            yield
            return
        stack = driver.CUlimit.CU_LIMIT_STACK_SIZE
        failed, before_bytes = driver.cuCtxGetLimit(stack)
        yield
        if not failed and (driver.cuCtxGetLimit(stack)[1] or 0) > before_bytes + _HARMLESS_STACK_BYTES:
            driver.cuCtxSetLimit(stack, before_bytes)

    def create_shared(self, size_bytes: int) -> tuple[int, torch.Tensor]:
        return cuda_shared.create(size_bytes)

    def map_shared(self, descriptor: int, size_bytes: int) -> torch.Tensor:
        return cuda_shared.attach(descriptor, size_bytes)

    def solution_scope(self) -> contextlib.AbstractContextManager[object]:
        return Guarding(self)

    def begin(self, conditions: Conditions, baseline_effort: float | None, images: Sequence[LoadedImage]) -> None:
        self._images = images
        self._bands.begin(poison=conditions.poison)
        allowed_s = _DEADLINE_EXTRA_S + _DEADLINE_FACTOR * baseline_effort if baseline_effort else _FIRST_DEADLINE_S
        values = (
            ctypes.c_uint64(int(allowed_s * 1e9)),
            ctypes.c_uint(conditions.order),
            ctypes.c_uint(conditions.poison),
        )
        arguments = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        one = _Dim3(1, 1, 1)
        for image in images:
            kernel = self.runtime.kernel(image.library, "kg_supervise")
            self.runtime.check(self.runtime.api.cudaLaunchKernel(kernel, one, one, arguments, ctypes.c_size_t(), None))
        self._started = time.perf_counter()

    def end(self) -> Observation:
        status = self.runtime.api.cudaDeviceSynchronize()
        self.runtime.api.cudaGetLastError()  # or PyTorch's next launch would report a solution's failed one
        if status:
            return Observation(error=self.runtime.error_text(status), unsafe=True, device_lost=True, device_error=True)
        observation = Observation(effort=time.perf_counter() - self._started)
        for image in self._images:
            state = _Supervision()
            address, size_bytes = self.runtime.variable(image.library, "kg_supervision")
            self.runtime.copy(ctypes.byref(state), address, size_bytes)
            if state.overdue:
                observation.error, observation.unsafe = "it ran past its deadline", True
        observation.stray_writes = self._bands.were_written()
        return observation
