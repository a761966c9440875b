"""A set of like workers. One that is lost is replaced when it is next needed."""

import contextlib
import queue
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, TypeVar

from kernelgauge.process.fork_server import Spawn
from kernelgauge.process.worker import ForkServer, Worker

T = TypeVar("T")
Item = TypeVar("Item")


def in_order(work: Callable[[Item], T], items: Iterable[Item], jobs: int) -> Iterator[T]:
    """Run on `jobs` threads. Left early, it doesn't wait for them: they end when their workers are stopped."""
    threads = ThreadPoolExecutor(jobs)
    try:
        yield from threads.map(work, items)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def as_they_finish(threads: ThreadPoolExecutor, work: Callable[[Item], T], items: Iterable[Item]) -> Iterator[T]:
    """Work that has not begun is cancelled once the caller stops reading."""
    futures = [threads.submit(work, item) for item in items]
    try:
        for future in as_completed(futures):
            yield future.result()
    finally:
        for future in futures:
            future.cancel()


class Pool:
    def __init__(self, server: ForkServer, spawn: Spawn, size: int) -> None:
        self._server = server
        self._spawn = spawn
        # Last in, first out: the worker that was just used has the warmest caches.
        self._idle: queue.LifoQueue[Worker | None] = queue.LifoQueue()
        for _ in range(size):
            self._idle.put(None)
        self._threads = ThreadPoolExecutor(size)

    @contextlib.contextmanager
    def worker(self) -> Iterator[Worker]:
        worker = self._idle.get()
        try:
            yield (worker := self._fit(worker))
        finally:
            self._idle.put(worker)

    def _fit(self, worker: Worker | None) -> Worker:
        return worker if worker and worker.alive else Worker(self._server, self._spawn)

    def call(self, method: str, result: type[T], *arguments: Any, timeout_s: float) -> T:
        with self.worker() as worker:
            return worker.call(method, result, *arguments, timeout_s=timeout_s)

    def each(self, work: Callable[[Item], T], items: Iterable[Item]) -> Iterator[T]:
        """Results as they come. `work` runs on as many threads as there are workers."""
        return as_they_finish(self._threads, work, items)

    def close(self) -> None:
        """Work that is waiting fails once the server is closed. Cancelled here, it would never wake its caller."""
        self._threads.shutdown(wait=False)
