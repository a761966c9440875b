"""An engine's judges, and whose turn it is with one. On a GPU there is one, and its turn is the GPU's."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from kernelgauge.base.errors import KernelgaugeError
from kernelgauge.build.artifacts import Target
from kernelgauge.checking.groups import Groups
from kernelgauge.checking.messages import JudgeCalls
from kernelgauge.checking.sandbox import Sandbox
from kernelgauge.oracle.facts import Legality
from kernelgauge.process.interfaces import speaking
from kernelgauge.process.pool import Pool
from kernelgauge.task.task import Task
from kernelgauge.trials.trial import Trial

TIMEOUT_S = 900
_BROKEN_LOAD_S = 0.005  # a solution that is no Python fails within this


class Judges:
    def __init__(self, pool: Pool, turn: Callable[[], contextlib.AbstractContextManager[None]]) -> None:
        self._pool, self._turn = pool, turn
        self.groups = Groups()

    def start(self) -> tuple[str, Target]:
        """The device's name, and what is built for it."""
        with self._one() as judge:  # starting measures the bandwidth
            return judge.start()

    def close(self) -> None:
        self._pool.close()

    @contextlib.contextmanager
    def judging(self, group: int, sandbox: Sandbox) -> Iterator[JudgeCalls]:
        """The solution is gone, and its memory free, before the next one is timed."""
        with self._one() as judge:
            try:
                judge.begin(group, group in self.groups.waiting_besides(group))
                yield judge
            finally:
                sandbox.close()
                with contextlib.suppress(KernelgaugeError):  # a judge that was lost holds nothing
                    judge.release(self.groups.waiting_besides(group))

    @contextlib.contextmanager
    def answering_ahead(
        self, group: int, task: Task, legality: Legality, trials: Callable[[], list[Trial]]
    ) -> Iterator[None]:
        """While a solution builds. Not while others wait for a judge, since it may never build."""

        def answer() -> None:
            if is_over.wait(_BROKEN_LOAD_S) or not group or self.groups.waiting_besides(group):
                return
            with contextlib.suppress(KernelgaugeError), self._one() as judge:
                has_begun.set()
                judge.begin(group, True)
                for trial in trials():
                    if is_over.is_set() or not judge.work_out(task, trial.recipe, legality):
                        break
                judge.release([group, *self.groups.waiting_besides(group)])

        is_over, has_begun = threading.Event(), threading.Event()
        (thread := threading.Thread(target=answer, daemon=True)).start()
        try:
            yield
        except Exception:
            is_over.set()
            thread.join()
            if has_begun.is_set() and not self.groups.waiting_besides(group):  # or they will free it
                with contextlib.suppress(KernelgaugeError), self._one() as judge:
                    judge.release([])
            raise
        finally:
            is_over.set()
        thread.join()

    @contextlib.contextmanager
    def _one(self) -> Iterator[JudgeCalls]:
        with self._pool.worker() as worker, self._turn():
            yield speaking(JudgeCalls, worker.call, timeout_s=TIMEOUT_S)
