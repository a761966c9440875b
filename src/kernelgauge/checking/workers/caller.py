"""One call of a model, with its output taken when the clock stops. Solution and reference both go through this."""

import contextlib
import ctypes
import time
from dataclasses import dataclass

import torch

from kernelgauge.checking.messages import HEAD_START_MS, SHORT_HEAD_START_MS, Repeated, Times
from kernelgauge.checking.workers.exchange import Outline
from kernelgauge.devices.base import Device
from kernelgauge.task.call import Ready
from kernelgauge.task.results import Mismatch
from kernelgauge.task.tensors import RAW, same_bits

_PERSISTING_L2_LIMIT = 6  # cudaLimitPersistingL2CacheSize
_FLUSH_BYTES = 256 * 2**20  # several times any L2
_CYCLES_PER_MS = 2_000_000
# Of inputs; of the device's memory. With more, a kernel takes far longer than it could gain by a short head start.
_HIDDEN_BYTES, _HIDDEN_SHARE = 2**30, 1 / 32
_CLEARING_S = 0.3
_COPY_FACTOR, _COPY_EXTRA_MS = 16, 1.0  # a strided output is several times slower to copy than its bytes need


@dataclass
class Taken:
    mismatch: Mismatch | None = None
    late: bool = False
    times: Times | None = None
    repeated: Repeated | None = None


class Caller:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._api = device.runtime.api
        self._events = [ctypes.c_void_p() for _ in range(4)]
        for event in self._events:
            device.runtime.check(self._api.cudaEventCreate(ctypes.byref(event)))
        self._hidden: list[torch.Tensor] = []
        self._given_up: list[int] = []
        self.bytes_per_ms = 0.0
        self._pinned_bytes = self._pinned_cache_bytes() if device.can.times else 0
        if device.can.times:
            self._flush = torch.empty(_FLUSH_BYTES, dtype=torch.uint8, device=device.torch_device)

    def measure_bandwidth(self) -> None:
        self.bytes_per_ms = max(self._copy_rate() for _ in range(3)) if self._device.can.times else 0.0

    def warm_up(self) -> None:
        """PyTorch loads each of its kernels at its first use, which takes a tenth of a second for these."""
        some = self._flush[:4096]
        self.prepare_timed([some], poison=0, run_ahead=True)
        same_bits(some, some.clone())

    def call(self, run: Ready, outline: Outline, into: list[torch.Tensor]) -> Taken:
        """Copies the results on the caller's stream, then waits for the whole device: what changed since was late."""
        start, stop, copied, turned = self._events
        has_backward = bool(outline.call.differentiated)
        self._api.cudaEventRecord(start, None)
        try:
            left = run(lambda: has_backward and self._api.cudaEventRecord(turned, None))
            self._api.cudaEventRecord(stop, None)
            with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
                results = (
                    left.arranged(outline.parts, outline.gaps, into, outline.call.any_type) if outline.parts else []
                )
        except Mismatch as mismatch:
            return Taken(mismatch.with_traceback(None))
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            pairs = list(zip(into, results, strict=False))
            self._return_to_the_clocks_stream()
            for copy, result in pairs:
                RAW.copy_(copy, result)
            self._api.cudaEventRecord(copied, None)
            if self._api.cudaDeviceSynchronize():
                return Taken()  # a fault, which the device will report
            late = not all(same_bits(copy, result) for copy, result in pairs)
        if not self._device.can.times:
            return Taken(None, late)
        # Work that slipped in between the clock and the copy, from another thread, is the solution's too.
        copy_allowed_ms = _COPY_EXTRA_MS + _COPY_FACTOR * sum(each.nbytes for each in into) / self.bytes_per_ms
        whole_ms = self._elapsed_ms(start, stop) + max(0, self._elapsed_ms(stop, copied) - copy_allowed_ms)
        return Taken(None, late, Times(whole_ms, self._elapsed_ms(turned, stop) if has_backward else None))

    def time_between_marks(self, run: Ready, *, run_ahead: bool) -> tuple[float, float]:
        """A call whose results are not taken. Two kernels that only wait mark its place in a trace.

        Returns its time by events, and the host's own.
        """
        start, stop = self._events[:2]
        RAW.zero_(self._flush)
        torch.cuda._sleep(int(SHORT_HEAD_START_MS * _CYCLES_PER_MS) * run_ahead)
        if not run_ahead:
            self._api.cudaDeviceSynchronize()
        self._api.cudaEventRecord(start, None)
        started = time.perf_counter()
        left = run()
        host_ms = (time.perf_counter() - started) * 1e3
        self._api.cudaEventRecord(stop, None)
        self._return_to_the_clocks_stream()
        self._api.cudaDeviceSynchronize()
        del left
        torch.cuda._sleep(0)
        return self._elapsed_ms(start, stop), host_ms

    def _return_to_the_clocks_stream(self) -> None:
        if self._device.can.times and torch._C._cuda_getCurrentRawStream(0):
            torch.cuda.set_stream(torch.cuda.default_stream())

    def pins_cache(self) -> bool:
        """Whether L2 was set aside since the start, where the flush between calls can't reach."""
        return self._device.can.times and self._pinned_cache_bytes() > self._pinned_bytes

    def _pinned_cache_bytes(self) -> int:
        size = ctypes.c_size_t()
        self._api.cudaDeviceGetLimit(ctypes.byref(size), _PERSISTING_L2_LIMIT)
        return size.value

    def prepare_timed(self, tensors: list[torch.Tensor], *, poison: int | None, run_ahead: bool) -> None:
        """Queue what comes just before the clock starts. Nothing here waits for the device after the inputs return."""
        most_bytes = max(_HIDDEN_BYTES, _HIDDEN_SHARE * self._device.memory_bytes)
        hide = run_ahead and sum(each.nbytes for each in tensors) <= most_bytes
        # While the host runs ahead, another stream could start work off the clock. It would find no inputs there.
        self._hidden = [each.clone() for each in tensors] if hide else []
        for tensor in tensors if hide else []:
            RAW.zero_(tensor)
        if poison is not None:
            self._poison_free_memory(poison)
        self._api.cudaDeviceSynchronize()
        if run_ahead:
            torch.cuda._sleep(int((HEAD_START_MS if hide else SHORT_HEAD_START_MS) * _CYCLES_PER_MS))
        for tensor, values in zip(tensors, self._hidden, strict=False):
            RAW.copy_(tensor, values)
        RAW.zero_(self._flush)
        if not run_ahead:
            self._api.cudaDeviceSynchronize()

    def wait_for_bandwidth(self) -> None:
        """For a while after gigabytes are freed the driver clears them, which slows a kernel by a tenth."""
        deadline = time.monotonic() + _CLEARING_S
        while self._copy_rate() < 0.97 * self.bytes_per_ms and time.monotonic() < deadline:
            pass

    def give_up_memory(self) -> None:
        """Return the allocator's spare blocks to the device, until `take_back_memory`."""
        self._hidden = []
        spare = [each for each in torch.cuda.memory_snapshot() if not each["allocated_size"]]
        self._given_up = sorted((each["total_size"] for each in spare), reverse=True)
        torch.cuda.empty_cache()

    def take_back_memory(self) -> None:
        """Or the next call would allocate on the clock, and get memory with no poison in it."""
        sizes, self._given_up = self._given_up, []
        self.reserve(sizes)

    def reserve(self, sizes: list[int]) -> None:
        """Leaves the allocator spare blocks of so many bytes."""
        with contextlib.suppress(torch.OutOfMemoryError):
            blocks = [torch.empty(size, dtype=torch.uint8, device=self._device.torch_device) for size in sizes]
            del blocks

    def _poison_free_memory(self, byte: int) -> None:
        """Whatever the call allocates comes from these blocks, so it starts as poison at no cost on the clock."""
        for segment in torch.cuda.memory_snapshot():
            address = segment["address"]
            for block in segment["blocks"] if tuple(segment["segment_pool_id"]) == (0, 0) else []:  # not a graph's
                if block["state"] == "inactive":
                    self._api.cudaMemsetAsync(ctypes.c_void_p(address), byte, ctypes.c_size_t(block["size"]), None)
                address += block["size"]

    def _elapsed_ms(self, start: ctypes.c_void_p, stop: ctypes.c_void_p) -> float:
        elapsed = ctypes.c_float()
        self._api.cudaEventElapsedTime(ctypes.byref(elapsed), start, stop)
        return elapsed.value

    def _copy_rate(self) -> float:
        target = torch.empty_like(self._flush)
        target.copy_(self._flush)
        self._api.cudaEventRecord(self._events[0], None)
        for _ in range(4):
            target.copy_(self._flush)
        self._api.cudaEventRecord(self._events[1], None)
        self._api.cudaDeviceSynchronize()
        return 8 * _FLUSH_BYTES / self._elapsed_ms(self._events[0], self._events[1])
