"""Workers that are confined, as their parent sees them."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from kernelgauge.base import cache
from kernelgauge.base.errors import UnsupportedError
from kernelgauge.base.signals import signal_group
from kernelgauge.process.confinement import Allowance, Confinement
from kernelgauge.process.confinement.inside import Inside
from kernelgauge.process.confinement.readable import Readable
from kernelgauge.process.confinement.usage import Watch
from kernelgauge.process.fork_server import Spawn
from kernelgauge.process.interfaces import speaking
from kernelgauge.process.pool import Pool
from kernelgauge.process.worker import ForkServer, Worker, WorkerLost

T = TypeVar("T")

START_TIMEOUT_S = 900


def new_allowance(readable: Readable, writable: Sequence[str] = ()) -> Allowance:
    """With a new folder, which the worker that gets it removes."""
    allowance = Allowance(str(cache.scratch_folder()), *readable, tuple(writable))
    allowance.scratch.mkdir()
    allowance.given.mkdir()
    return allowance


class ConfinedWorker(Worker):
    def __init__(self, server: ForkServer, spawn: Spawn, allowance: Allowance) -> None:
        self.allowance = allowance
        self._identity = _identity(allowance)
        try:
            super().__init__(server, spawn)
        except BaseException:
            _remove(allowance.folder)
            raise
        assert self._pid
        self._group = self._pid
        self.watch = Watch(self._group, allowance.scratch)

    @contextlib.contextmanager
    def starting(self) -> Iterator[Inside]:
        try:
            yield speaking(Inside, self.call, timeout_s=START_TIMEOUT_S)
        except BaseException:
            self.close()
            raise

    def confine(self, open_device: Callable[[Worker], object]) -> Confinement:
        with self.starting() as inside:
            inside.prepare_probe(self.allowance)
            inside.confine_files(self.allowance)
            open_device(self)
            return inside.confine_calls()

    @property
    def is_stale(self) -> bool:
        """It was allowed the very files that were there then. An editor saves a file as another."""
        return self._identity != _identity(self.allowance)

    def call(self, method: str, result: type[T], *arguments: Any, **options: Any) -> T:
        try:
            return super().call(method, result, *arguments, **options)
        except WorkerLost:
            if self.watch.excess:
                raise WorkerLost(self.watch.excess, cause="process_ended") from None
            raise

    def stop(self, patience_s: float = 0) -> int:
        try:
            return super().stop(patience_s)
        except UnsupportedError:  # the fork server is gone, and took only the worker itself along
            signal_group(self._group)
            raise

    def close(self) -> None:
        with contextlib.suppress(UnsupportedError):
            self.stop()
        _remove(self.allowance.folder)


class ConfinedPool(Pool):
    def __init__(self, server: ForkServer, spawn: Spawn, size: int, start: Callable[[Spawn], ConfinedWorker]) -> None:
        super().__init__(server, spawn, size)
        self._start = start
        self._started: set[ConfinedWorker] = set()

    @contextlib.contextmanager
    def worker(self) -> Iterator[Worker]:
        with super().worker() as worker:
            assert isinstance(worker, ConfinedWorker)
            with worker.watch:
                yield worker

    def _fit(self, worker: Worker | None) -> Worker:
        if isinstance(worker, ConfinedWorker):
            if worker.alive and not worker.is_stale and not worker.watch.is_half_full:
                return worker
            self._started.discard(worker)
            worker.close()
        self._started.add(worker := self._start(self._spawn))
        return worker

    def close(self) -> None:
        super().close()
        for worker in self._started.copy():
            _remove(worker.allowance.folder)


def _identity(allowance: Allowance) -> list[tuple[int, int] | None]:
    def identify(path: str) -> tuple[int, int] | None:
        with contextlib.suppress(OSError):
            return (facts := os.stat(path)).st_dev, facts.st_ino
        return None

    return list(map(identify, [*allowance.all_readable, *allowance.listable, *allowance.all_writable]))


def _remove(folder: str) -> None:
    with contextlib.suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if os.path.exists(folder):  # a solution nested its folders very deep, or made them unreadable
        subprocess.run(["sh", "-c", 'chmod -R u+rwX "$0"; rm -rf "$0"', folder], capture_output=True, check=False)
