"""A cluster as one checker."""

from collections.abc import Callable

from kernelgauge.checking.result import Result, Terms
from kernelgauge.cluster.crew import Cluster, Crew
from kernelgauge.cluster.seat import Seat
from kernelgauge.gym.checkers import Checker, no_answer
from kernelgauge.gym.local import JOBS_FOR_A_GPU
from kernelgauge.gym.tasks import Submission
from kernelgauge.gym.team import Team
from kernelgauge.problem.source import Problem
from kernelgauge.worker.pool import in_order


class _SeatChecker:
    def __init__(self, seat: Seat, jobs: int | None) -> None:
        self._seat = seat
        self.slots = seat.jobs if jobs or seat.place.gpu is None else min(seat.jobs, JOBS_FOR_A_GPU)
        self.device, self.emulated = seat.call("open_checker", self.slots)

    def check(self, submission: Submission) -> Result:
        self._seat.ping()
        result: Result = self._seat.call("check", submission)
        return result

    def close(self) -> None:
        self._seat.leave()


class ClusterTeam(Team):
    """`vet` is given each member before it gets any work, and may refuse it by raising."""

    def __init__(self, cluster: Cluster, vet: Callable[[Checker], None] = lambda _: None) -> None:
        def member(seat: Seat) -> Checker:
            checker = _SeatChecker(seat, cluster.jobs)
            vet(checker)
            return checker

        self._crew = Crew(cluster)
        try:
            super().__init__(list(in_order(member, self._crew.founders, len(self._crew.founders))), cluster.warn)
        except BaseException:
            self._crew.close()
            raise
        self._crew.follow(lambda seat: self.add(member(seat)))

    def close(self) -> None:
        self._crew.close()
        super().close()


class ClusterEngine:
    """What a batch needs of an engine."""

    def __init__(self, cluster: Cluster) -> None:
        self._team = ClusterTeam(cluster)
        self.device, self.slots = self._team.device, self._team.slots

    def check(self, problem: Problem, solution: str, terms: Terms, seed: int | None = None) -> Result:
        return self._team.check(Submission(problem, solution, terms, None, seed))

    def inconclusive(self, reason: str, seed: int | None) -> Result:
        return no_answer(self._team, reason, seed or 0)

    def close(self) -> None:
        self._team.close()
