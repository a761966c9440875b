"""A cluster as one checker."""

from collections.abc import Callable

from kernelgauge.checking.result import Result
from kernelgauge.cluster.pool import Cluster, WorkerPool
from kernelgauge.cluster.remote_worker import RemoteWorker
from kernelgauge.process.confinement import Access
from kernelgauge.process.pool import in_order
from kernelgauge.service.checker import Checker, Submission
from kernelgauge.service.local import JOBS_FOR_A_GPU
from kernelgauge.service.pool import CheckerPool


class _WorkerChecker:
    def __init__(self, worker: RemoteWorker, jobs: int | None, served: Access | None) -> None:
        self._worker = worker
        self.slots = worker.jobs if jobs or worker.place.gpu is None else min(worker.jobs, JOBS_FOR_A_GPU)
        self.device, self.emulated = worker.call("open_checker", self.slots, served)

    def check(self, submission: Submission) -> Result:
        self._worker.ping()
        result: Result = self._worker.call("check", submission.carried())
        return result

    def close(self) -> None:
        self._worker.leave()


class ClusterChecker(CheckerPool):
    """`vet` is given each member before it gets any work, and may refuse it by raising."""

    def __init__(
        self, cluster: Cluster, vet: Callable[[Checker], None] = lambda _: None, served: Access | None = None
    ) -> None:
        def member(worker: RemoteWorker) -> Checker:
            checker = _WorkerChecker(worker, cluster.jobs, served)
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
