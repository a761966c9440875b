"""Several subjects on one GPU. Small trials mostly wait for Python, and overlap freely. Full-size ones need memory."""

import collections
import contextlib
import threading
from collections.abc import Callable
from typing import TypeVar

from kernelgauge.audit.benches import Benches
from kernelgauge.audit.swap import Swap
from kernelgauge.base.errors import KernelgaugeError, OutOfMemoryError
from kernelgauge.languages.sources import KernelSource
from kernelgauge.process.pool import Pool
from kernelgauge.run.records import Subject
from kernelgauge.trials.trial import Baseline, Cell, Trial

T = TypeVar("T", Baseline, list[Cell])

_HEADROOM = 1.2  # over the most that a subject has needed so far


class Memory:
    """First come, first served, so that a subject that needs all of it is not kept waiting by small ones."""

    def __init__(self, total_bytes: int) -> None:
        self.total_bytes = self._free_bytes = total_bytes
        self._changed = threading.Condition()
        self._waiting: collections.deque[object] = collections.deque()

    def take(self, size_bytes: int) -> None:
        with self._changed:
            self._waiting.append(ticket := object())
            self._changed.wait_for(lambda: self._waiting[0] is ticket and size_bytes <= self._free_bytes)
            self._waiting.popleft()
            self._free_bytes -= size_bytes
            self._changed.notify_all()

    def give(self, size_bytes: int) -> None:
        with self._changed:
            self._free_bytes += size_bytes
            self._changed.notify_all()


class SharingBench(Benches):
    """One worker, on one subject at a time. It holds a share of the memory while its trials are at the stated size."""

    def __init__(self, pool: Pool, memory: Memory) -> None:
        super().__init__(pool)
        self._memory = memory
        self._held_bytes = 0
        self._needed_bytes: int | None = None

    def baseline(self, subject: Subject, trial: Trial) -> Baseline:
        return self._with_memory(subject, trial, lambda: Benches.baseline(self, subject, trial))

    def cells(self, subject: Subject, trial: Trial, swaps: list[Swap], baseline: Baseline) -> list[Cell]:
        return self._with_memory(subject, trial, lambda: Benches.cells(self, subject, trial, swaps, baseline))

    def sources(self, subject: Subject, trial: Trial) -> list[KernelSource]:
        self._hold(self._memory.total_bytes)
        return super().sources(subject, trial)

    def launched(self, subject: Subject, trial: Trial) -> list[str]:
        self._hold(self._memory.total_bytes)
        return super().launched(subject, trial)

    def leave_subject(self) -> None:
        self._hold(0, unload=True)
        self._needed_bytes = None

    def _with_memory(self, subject: Subject, trial: Trial, call: Callable[[], T]) -> T:
        """A call that runs out of memory beside others is made again, with all of it."""
        everything = self._memory.total_bytes
        with contextlib.suppress(OutOfMemoryError):
            if not trial.recipe.sizes and self._needed_bytes is None:  # this also draws the weights, on the CPU
                self._needed_bytes = self.calls().get_ready(subject, trial)
            if trial.recipe.sizes or not self._held_bytes:
                self._hold(0 if trial.recipe.sizes else min(everything, self._needed_bytes or everything))
            found = call()
            cells = [found.cell] if isinstance(found, Baseline) else found
            if not any(each and each.observation.out_of_memory for each in cells):
                return found
        self._hold(0, unload=True)
        self._hold(everything)
        return call()

    def _hold(self, size_bytes: int, *, unload: bool = False) -> None:
        held, self._held_bytes = self._held_bytes, 0
        try:
            if held or unload:
                with contextlib.suppress(KernelgaugeError):  # a lost worker holds nothing
                    peak_bytes = self.calls().make_room(unload)
                    self._needed_bytes = int(_HEADROOM * peak_bytes) if held else self._needed_bytes
        finally:
            self._memory.give(held)
        if size_bytes:
            self._memory.take(size_bytes)
            self._held_bytes = size_bytes
