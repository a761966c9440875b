"""Where submissions are judged. Episodes, rewards and the server know only `Checker`, so one may be anywhere."""

from typing import Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from kernelgauge.base.errors import KernelgaugeError
from kernelgauge.checking.result import Result, Terms
from kernelgauge.formats.readers.carrying import carried, carried_task
from kernelgauge.task.code import Solution
from kernelgauge.task.task import Task

MOST_LOSSES = 3  # of checkers, on one job. Then the job may be the cause.
VACANT_S = 300  # long enough for a node to be replaced
Language = Literal["cuda", "hip", "triton"]


class Submission(Struct, frozen=True):
    problem: Task
    solution: str | Solution
    terms: Terms
    language: Language | None = None  # None holds it to no language
    seed: int | None = None

    def carried(self) -> "Submission":
        """For another machine."""
        solution = self.solution if isinstance(self.solution, str) else carried(self.solution)
        return replace(self, problem=carried_task(self.problem), solution=solution)


class CheckerLost(KernelgaugeError):
    """The checker itself is gone, and says nothing of the submission. Another may be asked."""

    while_idle = False  # so this submission can't be the cause


class Checker(Protocol):
    """Safe to share between threads."""

    device: str
    emulated: bool
    slots: int  # how many submissions it can work on at once

    def check(self, submission: Submission) -> Result:
        """Raises InputError for a broken problem. A fault of the checker's own is `inconclusive`, or CheckerLost."""

    def close(self) -> None: ...
