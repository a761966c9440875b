"""An audit, spread over a cluster by whole problems. Only this process writes the run."""

import contextlib
import dataclasses
import math
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from kernelgauge.audit.pipeline import TOO_SHORT, Options
from kernelgauge.audit.progress import Progress
from kernelgauge.audit.subjects import Given
from kernelgauge.base.errors import KernelgaugeError, NoAnswerError
from kernelgauge.cluster.node import Report
from kernelgauge.cluster.pool import Cluster, WorkerPool
from kernelgauge.cluster.remote_worker import RemoteWorker
from kernelgauge.run.store import RunWriter
from kernelgauge.service.checker import MOST_LOSSES, VACANT_S, CheckerLost

_MOST_AT_ONCE = 8  # problems for one worker. They share a start, and one compiles while another is on the GPU.
_RESUME = "Repeat the command to resume."


def audit_on_cluster(subjects: list[Given], out: Path, options: Options, progress: Progress, cluster: Cluster) -> bool:
    """As `run_audit`. Each worker puts its own device and cores in the options."""
    deadline, options = time.monotonic() + options.time_limit_s, dataclasses.replace(options, time_limit_s=math.inf)
    with contextlib.closing(RunWriter(out)) as store, contextlib.closing(WorkerPool(cluster)) as pool:
        audit = _Spread(subjects, out, options, progress, store, cluster, len(pool.founders))
        for worker in pool.founders:
            threading.Thread(target=audit.work, args=[worker], daemon=True).start()
        pool.follow(audit.work)
        return audit.wait(deadline)


class _Spread:
    def __init__(
        self,
        subjects: list[Given],
        out: Path,
        options: Options,
        progress: Progress,
        store: RunWriter,
        cluster: Cluster,
        founders: int,
    ) -> None:
        self._out, self._options, self._progress, self._store = out, options, progress, store
        self._warn, self._founders, self._names = cluster.warn, founders, [each.problem.name for each in subjects]
        self._changed = threading.Condition()  # guards all below, the store and the progress
        self._waiting = list(subjects)
        self._open = set(self._names)
        self._losses = Counter[str]()
        self._bars: dict[str, tuple[str, int, Iterator[int]]] = {}
        self._workers = self._busy = self._admitted = 0
        self._vacant_since = time.monotonic()
        self._error: Exception | None = None
        self._refusal: KernelgaugeError | None = None
        self._over = False

    def wait(self, deadline: float) -> bool:
        with self._changed:
            try:
                while (self._waiting or self._busy) and not self._error:
                    if time.monotonic() > deadline:
                        if any(each.audited.admitted for each in map(self._store.matrix, self._names) if each):
                            return False
                        raise NoAnswerError(TOO_SHORT)
                    if not self._workers and time.monotonic() - self._vacant_since > VACANT_S:
                        raise NoAnswerError(f"The cluster has had no worker for {VACANT_S} s. {_RESUME}")
                    self._changed.wait(1)
            finally:
                self._over = True
                self._changed.notify_all()
        if self._error:
            raise self._error
        if self._open:
            names = ", ".join(sorted(self._open))
            raise NoAnswerError(f"{MOST_LOSSES} workers were lost on {names}. The rest is done. {_RESUME}")
        if not self._admitted:
            raise (len(self._names) == 1 and self._refusal) or NoAnswerError("None of the problems could be admitted.")
        return True

    def work(self, worker: RemoteWorker) -> None:
        with self._changed:
            self._workers += 1
        while not worker.lost and (share := self._take()):
            try:
                self._audit(worker, share)
            except CheckerLost as lost:
                self._give_back(share, lost)
            except Exception as error:
                self._error = self._error or error
            with self._changed:
                self._busy -= 1
                self._changed.notify_all()
        with self._changed:
            self._workers, self._vacant_since = self._workers - 1, time.monotonic()

    def _take(self) -> list[Given]:
        """Less as the end nears, so that all finish together. One that has lost a worker may be why, and goes alone."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._over)
            if self._over or self._error:
                return []
            size = min(_MOST_AT_ONCE, math.ceil(len(self._waiting) / (2 * max(self._workers, self._founders))))
            size = 1 if self._losses[self._waiting[0].problem.name] else size
            share, self._waiting = self._waiting[:size], self._waiting[size:]
            self._busy += 1
            return share

    def _give_back(self, share: list[Given], lost: CheckerLost) -> None:
        with self._changed:
            left = [each for each in share if each.problem.name in self._open]
            self._losses.update(each.problem.name for each in left if not lost.while_idle)
            self._waiting[:0] = [each for each in left if self._losses[each.problem.name] < MOST_LOSSES]
            if not self._over:
                self._warn(f"{lost} Its problems go on elsewhere, from where they were.")

    def _audit(self, worker: RemoteWorker, share: list[Given]) -> None:
        worker.ping()
        names = {each.problem.name for each in share}
        stored = [matrix for name in names if (matrix := self._store.matrix(name))]
        worker.call("start_audit", share, stored, dataclasses.replace(self._options, jobs=worker.jobs), self._out)
        while True:
            report: Report = worker.call("report")
            self._keep(report)
            if report.over:
                break
        if report.error and names - report.finished:
            raise report.error
        self._refusal = report.error  # all were finished, so it says only that none of them was admitted

    def _keep(self, report: Report) -> None:
        with self._changed:
            if self._over:
                return
            if report.run:
                self._store.settle(report.run.setting)
            for name, stage in report.stages.items():
                if name in self._open:
                    self._show(name, *stage)
            for matrix in report.run.matrices if report.run else ():
                self._store.put_matrix(matrix)
                if matrix.name in report.finished:
                    self._open.remove(matrix.name)
                    self._admitted += matrix.audited.admitted
                    self._end_bar(matrix.name)
                    self._progress.finished(matrix)

    def _show(self, name: str, stage: str, done: int, total: int) -> None:
        """Progress wants steps to draw, and these are taken elsewhere."""
        if self._bars.get(name, [None])[0] != stage:
            self._end_bar(name)
            self._progress.started(name)
            self._bars[name] = stage, -1, self._progress.track(name, stage, total, range(total))
        _, shown, steps = self._bars[name]
        while shown < done:
            shown = next(steps, done)
        self._bars[name] = stage, shown, steps

    def _end_bar(self, name: str) -> None:
        if name in self._bars:
            list(self._bars.pop(name)[2])
