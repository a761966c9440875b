"""Which solutions may share a seed, and so have their answers worked out once."""

import contextlib
import threading
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from kernelgauge.checking.result import fresh_seed
from kernelgauge.service.checker import Submission


class SharedSeeds:
    """A result shows its seed. So solutions of a problem share one only if they arrive before such a result leaves."""

    def __init__(self) -> None:
        self._open: dict[bytes, int] = {}
        self._lock = threading.Lock()

    def draw(self, submission: Submission) -> int:
        with self._lock:
            return self._open.setdefault(msgspec.json.encode(submission.problem), fresh_seed())

    def close(self, seed: int | None) -> None:
        """Before the result leaves."""
        with self._lock:
            self._open = {problem: each for problem, each in self._open.items() if each != seed}

    @contextlib.contextmanager
    def seeded(self, submission: Submission) -> Iterator[Submission]:
        seed = self.draw(submission) if submission.seed is None else submission.seed
        try:
            yield replace(submission, seed=seed)
        finally:
            self.close(seed)
