"""Several checkers as one, which outlasts the loss of any."""

import threading
import time
from collections.abc import Callable, Sequence

from kernelgauge.base.errors import NoAnswerError
from kernelgauge.checking.result import Result, no_answer
from kernelgauge.service.checker import MOST_LOSSES, VACANT_S, Checker, CheckerLost, Submission
from kernelgauge.service.seeds import SharedSeeds


class CheckerPool:
    """A submission waits for the slot that has been free longest.

    A member that is lost is dropped, and its submissions go to others. `slots` stays as it was at the start.
    """

    def __init__(self, members: Sequence[Checker], warn: Callable[[str], None] = lambda _: None) -> None:
        self.members, self._warn = list(members), warn
        self.device = ", ".join(dict.fromkeys(each.device for each in members))
        self.emulated = any(each.emulated for each in members)
        self.slots = sum(each.slots for each in members)
        self._free = [each for rank in range(self.slots) for each in members if rank < each.slots]
        self._changed = threading.Condition()
        self._lost_at, self._closed, self._seeds = 0.0, False, SharedSeeds()

    def add(self, member: Checker) -> None:
        with self._changed:
            self.members = [*self.members, member]
            self._free += [member] * member.slots
            self._changed.notify_all()

    def check(self, submission: Submission) -> Result:
        """Raises CheckerLost once it has had no member for long."""
        with self._seeds.seeded(submission) as seeded:
            return self._check(seeded)

    def _check(self, submission: Submission) -> Result:
        losses = 0
        while losses < MOST_LOSSES:
            member = self._take()
            try:
                return member.check(submission)
            except CheckerLost as lost:
                losses += not lost.while_idle
                self._drop(member, lost)
            finally:
                with self._changed:
                    self._free += [member] * (member in self.members)
                    self._changed.notify()
        return no_answer(self, f"{losses} workers were lost while they checked this.", submission.seed or 0)

    def close(self) -> None:
        self._closed = True
        for member in self.members:
            member.close()

    def _take(self) -> Checker:
        with self._changed:
            while not self._closed:
                if self._free:
                    return self._free.pop(0)
                if not self.members and time.monotonic() - self._lost_at > VACANT_S:
                    raise CheckerLost(f"There has been no worker for {VACANT_S} s. Try again when there is one.")
                self._changed.wait(1)
        raise NoAnswerError("The checker was closed.")

    def _drop(self, member: Checker, lost: CheckerLost) -> None:
        with self._changed:
            if member in self.members and not self._closed:
                self.members = [each for each in self.members if each is not member]
                self._free = [each for each in self._free if each is not member]
                self._lost_at = time.monotonic()
                self._warn(f"{lost} Its checks are made again elsewhere.")
