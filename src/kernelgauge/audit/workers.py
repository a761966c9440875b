"""All the workers of an audit."""

import contextlib
import queue
from collections.abc import Iterator

from msgspec.structs import replace

from kernelgauge.audit.benches import Benches
from kernelgauge.audit.sharing import Memory, SharingBench
from kernelgauge.base import cache
from kernelgauge.base.errors import NoAnswerError
from kernelgauge.build import runtime, toolchain
from kernelgauge.build.artifacts import EMULATOR
from kernelgauge.devices.choice import CAPABILITIES, DeviceKind
from kernelgauge.process.fork_server import Spawn
from kernelgauge.process.machine import memory_share_bytes
from kernelgauge.process.pool import Pool
from kernelgauge.process.worker import ForkServer

_BENCH = "kernelgauge.audit.bench.worker"
_MOST_ON_A_GPU = 5  # more would only wait for each other's time slices
_CORES_FOR_EACH = 3
_IDLE_BYTES = 2 * 2**30  # a worker's context, its weights and its small trials
_LEAST_SHARE = 8  # times that


class Workers:
    """The emulator's workers compile and screen. They judge too, unless a GPU's do."""

    def __init__(self, kind: DeviceKind, jobs: int) -> None:
        toolchain.fingerprint()  # says what is missing before anything starts
        cache.keep_to_limit()
        self._server = ForkServer(_BENCH)
        self.closed = False
        self.emulator = first = Benches(self._pool(kind, 1 if CAPABILITIES[kind].times else jobs))
        self._on_gpu: list[SharingBench] = []
        self._idle: queue.LifoQueue[SharingBench] = queue.LifoQueue()
        try:
            runtime.prepare(EMULATOR)  # while the server imports torch
            self.setting, self.target, self.can = first.setting()
            # A mutant is screened at the width that it will run at.
            self.emulator_target = self.originals_target = replace(EMULATOR, lanes=self.target.lanes)
            if not CAPABILITIES[kind].contains_faults:
                if kind == "cuda":  # the machine code that tells twins apart is then the GPU's own, compiled once
                    self.emulator_target = replace(self.target, kind="emulator")
                self._share_gpu(first, kind, jobs)
                self.emulator = Benches(self._pool("cpu", jobs, self.target.lanes))
        except BaseException:
            self.close()
            raise

    @property
    def judged_at_once(self) -> int:
        return max(1, len(self._on_gpu))

    @contextlib.contextmanager
    def judge(self) -> Iterator[Benches]:
        """For one subject."""
        if not self._on_gpu:
            yield self.emulator
            return
        bench = self._idle.get()
        try:
            yield bench
        finally:
            bench.leave_subject()
            self._idle.put(bench)

    def require_open(self) -> None:
        """Before a result is stored: a worker that was stopped with the command says nothing of what it was running."""
        if self.closed:
            raise NoAnswerError("The audit was stopped.")

    def close(self) -> None:
        self.closed = True
        for each in (self.emulator, *self._on_gpu):
            each.pool.close()
        self._server.close()

    def _pool(self, kind: DeviceKind, size: int, lanes: int | None = None) -> Pool:
        memory_bytes = None if CAPABILITIES[kind].has_own_memory else memory_share_bytes(size)
        return Pool(self._server, Spawn(f"{_BENCH}:Bench", [kind, lanes], memory_bytes), size)

    def _share_gpu(self, first: Benches, kind: DeviceKind, jobs: int) -> None:
        total_bytes = first.calls().memory_bytes()
        count = max(1, min(_MOST_ON_A_GPU, jobs // _CORES_FOR_EACH, total_bytes // (_LEAST_SHARE * _IDLE_BYTES)))
        memory = Memory(max(1, total_bytes - count * _IDLE_BYTES))
        pools = [first.pool, *(self._pool(kind, 1) for _ in range(count - 1))]
        self._on_gpu = [SharingBench(each, memory) for each in pools]
        for each in reversed(self._on_gpu):
            self._idle.put(each)
