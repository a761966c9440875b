"""The checks under way that share a task and a seed, and so their inputs and answers."""

import contextlib
import itertools
import threading
from collections import Counter
from collections.abc import Iterator

import msgspec

from kernelgauge.task.task import Task


class Groups:
    """A group's number is never used again, so nothing is kept for a task whose files may have been edited since."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self._members = Counter[int]()
        self._unused, self._lock = itertools.count(1), threading.Lock()

    @contextlib.contextmanager
    def joined(self, task: Task, seed: int) -> Iterator[None]:
        key = msgspec.json.encode([task, str(seed)])
        with self._lock:
            number = self._numbers.setdefault(key, next(self._unused))
            self._members[number] += 1
        try:
            yield
        finally:
            with self._lock:
                self._members -= Counter([number])
                if number not in self._members:
                    del self._numbers[key]

    def number_of(self, task: Task, seed: int) -> int:
        """0 for a check that joined none."""
        return self._numbers.get(msgspec.json.encode([task, str(seed)]), 0)

    def waiting_besides(self, own: int) -> list[int]:
        with self._lock:
            return list(self._members - Counter([own]))
