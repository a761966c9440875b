"""A GPU: NVIDIA's, or AMD's behind build/native/rocm, which PyTorch's ROCm build calls "cuda" too."""

import contextlib
import ctypes
import itertools
import time
import weakref
from collections import deque
from collections.abc import Sequence

import torch

from kernelgauge.build.artifacts import Target
from kernelgauge.devices import cuda_shared
from kernelgauge.devices.base import Device, bytes_of
from kernelgauge.devices.cudart import LoadedImage
from kernelgauge.devices.facts import Conditions, Observation
from kernelgauge.devices.guarding import Guarding

_WATCHED_BYTES = 2 * 2**20  # of each band
_BAND_SHARE = 16  # a large buffer's bands go on, unwatched, so that a stray of a few rows meets mapped memory
_FEWEST_WATCHED, _MOST_WATCHED, _MOST_WATCHED_BYTES = 4, 64, 2**33
_DEADLINE_FACTOR = 16
_DEADLINE_EXTRA_S = 0.25
_FIRST_DEADLINE_S = 60.0


class _Dim3(ctypes.Structure):
    _fields_ = [("x", ctypes.c_uint), ("y", ctypes.c_uint), ("z", ctypes.c_uint)]


class _Supervision(ctypes.Structure):
    """Mirrors build/native/nvrtc/supervised.h."""

    _fields_ = [("deadline_ns", ctypes.c_uint64), ("order", ctypes.c_uint), ("overdue", ctypes.c_uint)]


def set_precision(tf32: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32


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
        set_precision(tf32=False)
        self.memory_bytes = torch.cuda.get_device_properties(0).total_memory
        self._poison = True
        # Of each guarded buffer, the length of a band in words, and what its watched part holds.
        self._guards: weakref.WeakKeyDictionary[torch.UntypedStorage, tuple[int, int]] = weakref.WeakKeyDictionary()
        self._bands: deque[tuple[torch.Tensor, int]] = deque()
        self._written: list[torch.Tensor] = []
        self._serials = itertools.count()
        self._images: Sequence[LoadedImage] = ()
        self._started = 0.0

    def guarded_bytes(self, count: int) -> torch.Tensor:
        band = max(_WATCHED_BYTES, count // _BAND_SHARE // 512 * 512)
        memory = torch.empty(band + -(-count // 4) * 4 + band, dtype=torch.uint8, device=self.torch_device)
        # A NaN in every float type, and not the same for all buffers, so that a copy from band to band shows.
        self._guards[memory.untyped_storage()] = band // 4, -2 - next(self._serials) % 126 if self._poison else 0
        self._fill(memory.view(torch.int32))
        return memory[band : band + count]

    def make_unwritten(self, storage: torch.UntypedStorage) -> None:
        if storage in self._guards:
            self._fill(bytes_of(storage).view(torch.int32))
        else:
            bytes_of(storage).fill_(0xFF if self._poison else 0)

    def _fill(self, words: torch.Tensor) -> None:
        (band, pattern), watched = self._guards[words.untyped_storage()], _WATCHED_BYTES // 4
        words[band:-band].fill_(-1 if self._poison else 0)
        both = words.as_strided((2, watched), (len(words) - 2 * band + watched, 1), band - watched)
        self._bands.append((both.fill_(pattern), pattern))
        # Watching a buffer keeps it alive, and a network makes thousands: the oldest are looked at now.
        while len(self._bands) > _MOST_WATCHED or (len(self._bands) > _FEWEST_WATCHED and self._holds_too_much()):
            self._look_at_oldest()

    def _holds_too_much(self) -> bool:
        return sum(band.untyped_storage().nbytes() for band, _ in self._bands) > _MOST_WATCHED_BYTES

    def _look_at_oldest(self) -> None:
        band, pattern = self._bands.popleft()
        self._written.append((band != pattern).any())

    def lacks_bands(self, tensor: torch.Tensor) -> bool:
        before = int(tensor.storage_offset()) * tensor.element_size()
        return min(before, tensor.untyped_storage().nbytes() - before - tensor.nbytes) < _WATCHED_BYTES

    def create_shared(self, size_bytes: int) -> tuple[int, torch.Tensor]:
        return cuda_shared.create(size_bytes)

    def map_shared(self, descriptor: int, size_bytes: int) -> torch.Tensor:
        return cuda_shared.attach(descriptor, size_bytes)

    def solution_scope(self) -> contextlib.AbstractContextManager[object]:
        return Guarding(self)

    def begin(self, conditions: Conditions, baseline_effort: float | None, images: Sequence[LoadedImage]) -> None:
        self._poison, self._images, self._serials = conditions.poison, images, itertools.count()
        self._bands, self._written = deque(), []
        allowed_s = _DEADLINE_EXTRA_S + _DEADLINE_FACTOR * baseline_effort if baseline_effort else _FIRST_DEADLINE_S
        values = ctypes.c_uint64(int(allowed_s * 1e9)), ctypes.c_uint(conditions.order)
        arguments = (ctypes.c_void_p * 2)(*map(ctypes.addressof, values))
        one = _Dim3(1, 1, 1)
        for image in images:
            kernel = self.runtime.kernel(image.library, "kg_supervise")
            self.runtime.check(self.runtime.api.cudaLaunchKernel(kernel, one, one, arguments, ctypes.c_size_t(), None))
        self._started = time.perf_counter()

    def end(self) -> Observation:
        status = self.runtime.api.cudaDeviceSynchronize()
        self.runtime.api.cudaGetLastError()  # or PyTorch's next launch would report a solution's failed one
        if status:
            return Observation(error=self.runtime.error_text(status), wild=True, device_lost=True)
        observation = Observation(effort=time.perf_counter() - self._started)
        for image in self._images:
            state = _Supervision()
            address, size_bytes = self.runtime.variable(image.library, "kg_supervision")
            self.runtime.copy(ctypes.byref(state), address, size_bytes)
            if state.overdue:
                observation.error, observation.wild = "it ran past its deadline", True
        while self._bands:
            self._look_at_oldest()
        observation.stray_writes = bool(self._written and torch.stack(self._written).any())
        return observation
