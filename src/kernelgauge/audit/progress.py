"""How an audit says where it is. This one says nothing; the command line's draws bars."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from kernelgauge.run.records import Matrix

T = TypeVar("T")


class Progress:
    def track(self, problem: str, stage: str, total: int, steps: Iterable[T]) -> Iterator[T]:
        return iter(steps)

    def started(self, problem: str) -> None:
        pass

    def finished(self, matrix: Matrix) -> None:
        pass
