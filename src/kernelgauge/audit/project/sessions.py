"""The workers that run a project's tests, as typed calls."""

import contextlib
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from kernelgauge.audit.project.messages import Change, Collected, Input, Met, Project, SessionCalls, Tried
from kernelgauge.audit.sharing import Memory
from kernelgauge.base.errors import InputError, NoAnswerError, OutOfMemoryError
from kernelgauge.base.files import write_bytes
from kernelgauge.devices.choice import CAPABILITIES
from kernelgauge.process.fork_server import Spawn
from kernelgauge.process.interfaces import speaking
from kernelgauge.process.machine import machine_memory_bytes, memory_share_bytes
from kernelgauge.process.pool import Pool
from kernelgauge.process.worker import ForkServer, WorkerLost
from kernelgauge.trials.trial import Baseline

T = TypeVar("T")
Item = TypeVar("Item")

_SESSION = "kernelgauge.audit.project.worker.session"
_NO_TIMEOUT_S = 7 * 24 * 3600  # a worker times each test itself
_WORKER_BYTES = 2**31  # each imports all that the tests do
_CONTEXT_BYTES = 2**30  # what an idle worker holds of a GPU
_HEADROOM = 1.5


class Sessions:
    """While one worker has the GPU's memory, the others compile and screen their own mutants."""

    def __init__(self, project: Project, jobs: int, scratch: Path) -> None:
        self._scratch = scratch.resolve()
        self._jobs = jobs = max(1, min(jobs, machine_memory_bytes() // _WORKER_BYTES))
        shutil.rmtree(scratch, ignore_errors=True)  # of a run that was killed
        write_bytes(scratch / "project.json", msgspec.json.encode(project))
        self._on_gpu = CAPABILITIES[project.device].has_own_memory
        self._server = ForkServer(_SESSION)
        spawn = Spawn(f"{_SESSION}:Session", [str(self._scratch)], None if self._on_gpu else memory_share_bytes(jobs))
        self._pool = Pool(self._server, spawn, jobs)
        self._calls = speaking(SessionCalls, self._pool.call, timeout_s=_NO_TIMEOUT_S)
        self._memory = Memory(0)
        self._closing = threading.Lock()
        self.closed = False

    def collect(self) -> Collected:
        """The other workers collect meanwhile. On a GPU they wait, since how many fit is not known yet."""
        try:
            collected, *_ = self._pool.each(lambda _: self._calls.collect(), range(1 if self._on_gpu else self._jobs))
        except WorkerLost as lost:
            self.require_open()
            raise InputError(f"pytest can't collect the tests: {lost}. Run it by itself to see why.") from None
        if self._on_gpu:
            self._jobs = max(1, min(self._jobs, collected.memory_bytes // (4 * _CONTEXT_BYTES)))
            self._memory = Memory(max(1, collected.memory_bytes - self._jobs * _CONTEXT_BYTES))
        self._turns = threading.Semaphore(self._jobs)
        return collected

    def each(self, work: Callable[[Item], T], items: Iterable[Item]) -> Iterator[T]:
        return self._pool.each(work, items)

    def try_test(self, test: str) -> Tried:
        tried = self._call(lambda: self._calls.try_test(test), self._memory.total_bytes // self._jobs)
        return tried or Tried(left_out="it ends its process, runs out of memory, or runs for over 10 minutes")

    def expect(self, given: Input, peak_bytes: int) -> Baseline:
        baseline = self._call(lambda: self._calls.expect(given), int(2 * _HEADROOM * peak_bytes))
        return baseline or Baseline(invalid="it ends its process, runs out of memory, or never ends")

    def meet(self, change: Change, inputs: list[Input], peak_bytes: int, *, has_witness: bool = False) -> Met:
        met = self._call(lambda: self._calls.meet(change, inputs, has_witness), int(_HEADROOM * peak_bytes))
        return met or Met("crashing", "it ends its process, runs out of memory, or never ends")

    def require_open(self) -> None:
        """A worker that was stopped with the command says nothing of what it was running."""
        if self.closed:
            raise NoAnswerError("The audit was stopped.")

    def close(self) -> None:
        with self._closing:
            self.closed = True
            self._pool.close()
            self._server.close()
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _call(self, call: Callable[[], T | None], size_bytes: int) -> T | None:
        """One that runs out of memory beside others is made again, with all of it."""
        result = None
        for wanted in (min(size_bytes, self._memory.total_bytes), self._memory.total_bytes):
            with self._turns, contextlib.suppress(OutOfMemoryError):
                self._memory.take(wanted)
                try:
                    with contextlib.suppress(WorkerLost):
                        result = call()
                    break
                finally:
                    self._memory.give(wanted)
        self.require_open()
        return result
