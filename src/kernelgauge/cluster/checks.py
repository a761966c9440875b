"""A cluster as one checker."""

from collections.abc import Callable

from kernelgauge.checking.result import Result, Terms
from kernelgauge.cluster.pool import Cluster, WorkerPool
from kernelgauge.cluster.remote_worker import RemoteWorker
from kernelgauge.process.pool import in_order
from kernelgauge.service.checker import Checker, Submission, no_answer
from kernelgauge.service.local import JOBS_FOR_A_GPU
from kernelgauge.service.pool import CheckerPool
from kernelgauge.task.task import Task


class _WorkerChecker:
    def __init__(self, worker: RemoteWorker, jobs: int | None) -> None:
        self._worker = worker
        self.slots = worker.jobs if jobs or worker.place.gpu is None else min(worker.jobs, JOBS_FOR_A_GPU)
        self.device, self.emulated = worker.call("open_checker", self.slots)

    def check(self, submission: Submission) -> Result:
        self._worker.ping()
        result: Result = self._worker.call("check", submission)
        return result

    def close(self) -> None:
        self._worker.leave()


class ClusterChecker(CheckerPool):
    """`vet` is given each member before it gets any work, and may refuse it by raising."""

    def __init__(self, cluster: Cluster, vet: Callable[[Checker], None] = lambda _: None) -> None:
        def member(worker: RemoteWorker) -> Checker:
            checker = _WorkerChecker(worker, cluster.jobs)
            vet(checker)
            return checker

        self._pool = WorkerPool(cluster)
        try:
            super().__init__(list(in_order(member, self._pool.founders, len(self._pool.founders))), cluster.warn)
        except BaseException:
            self._pool.close()
            raise
        self._pool.follow(lambda worker: self.add(member(worker)))

    def close(self) -> None:
        self._pool.close()
        super().close()


class ClusterEngine:
    """What a batch needs of an engine."""

    def __init__(self, cluster: Cluster) -> None:
        self._pool = ClusterChecker(cluster)
        self.device, self.slots = self._pool.device, self._pool.slots

    def check(self, task: Task, solution: str, terms: Terms, seed: int | None = None) -> Result:
        return self._pool.check(Submission(task, solution, terms, None, seed))

    def inconclusive(self, reason: str, seed: int | None) -> Result:
        return no_answer(self._pool, reason, seed or 0)

    def close(self) -> None:
        self._pool.close()
