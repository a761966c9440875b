"""Where submissions are judged. Episodes, rewards and the server know only `Checker`, so one may be anywhere."""

import contextlib
import ctypes
import functools
import secrets
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from kernelgauge.checking.engine import Engine
from kernelgauge.checking.result import Gate, Result
from kernelgauge.checking.score import MISS
from kernelgauge.devices.choice import DeviceKind, DeviceName, choose_device
from kernelgauge.errors import InputError, KernelgaugeError, NoAnswerError
from kernelgauge.gym.languages import foreign_build, foreign_source
from kernelgauge.gym.tasks import Submission
from kernelgauge.worker.machine import usable_cores

JOBS_FOR_A_GPU = 4  # solutions that build while one is timed; each holds a CUDA context
MOST_LOSSES = 3  # of checkers, on one job. Then the job may be the cause.
VACANT_S = 300  # long enough for a node to be replaced

_NO_CODE = "The reply holds no code. Give one whole Python file that defines ModelNew, in a fenced block."
_TRIES = 4
# How an engine words a worker, or the parent of all its workers, that was killed.
_KILLED = f"its process was killed by {signal.strsignal(signal.SIGKILL)}".lower()
_COMPILER_KILLED = "compiler was killed"
_ORPHANED = "process that starts workers has stopped"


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


def no_answer(checker: Checker, reason: str, seed: int = 0) -> Result:
    return Result(
        verdict="inconclusive", score=None, reason=reason, device=checker.device, emulated=checker.emulated, seed=seed
    )


class LocalChecker:
    """One GPU, or the emulator. It outlives its workers: a check that loses one is made again."""

    def __init__(self, kind: DeviceKind, jobs: int, gpu: int = 0) -> None:
        self._start = functools.partial(Engine, kind, jobs, gpu)
        self._engine = self._start()
        self._lock = threading.Lock()
        self._closed = False
        self.device, self.emulated, self.slots = self._engine.device, self._engine.emulated, jobs

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._engine.close()

    def check(self, submission: Submission) -> Result:
        solution, language = submission.solution, submission.language
        if language is None:
            return self._check(submission)
        if not solution.strip():
            return _missed(no_answer(self, ""), "code", _NO_CODE)
        if reason := foreign_source(solution, language):
            return _missed(no_answer(self, ""), "language", reason)
        result = self._check(submission)
        reason = foreign_build(solution, language, result) if result.passed else None
        return _missed(result, "language", reason) if reason else result

    def _check(self, submission: Submission) -> Result:
        # One seed for every try, so a solution that kills itself gets no luckier inputs, and ends as a crash.
        seed = secrets.randbits(52) if submission.seed is None else submission.seed
        for tries_left in reversed(range(_TRIES)):
            with self._lock:
                engine = self._engine
            try:
                result = engine.check(submission.problem, submission.solution, submission.terms, seed)
            except InputError as error:
                if _KILLED not in str(error) or not tries_left:
                    raise
                continue
            except RuntimeError:  # a closed engine starts nothing
                with self._lock:
                    if engine is self._engine and not self._closed:
                        raise
                result = engine.inconclusive(f"The {_ORPHANED}.", seed)
            if self._closed:
                raise NoAnswerError("The checker was closed.")
            if result.verdict == "inconclusive" and _ORPHANED in result.reason:
                self._replace(engine)
            elif _KILLED not in result.reason and _COMPILER_KILLED not in result.reason:
                break
        return result

    def _replace(self, engine: Engine) -> None:
        with self._lock, contextlib.suppress(KernelgaugeError):  # then the next try finds it stopped again
            if engine is self._engine and not self._closed:
                self._engine = self._start()
                engine.close()


class Team:
    """Several checkers as one. A submission waits for the slot that has been free longest.

    A member that is lost is dropped, and its submissions go to others. `slots` stays as it was at the start.
    """

    def __init__(self, members: Sequence[Checker], warn: Callable[[str], None] = lambda _: None) -> None:
        self.members, self._warn = list(members), warn
        self.device = ", ".join(dict.fromkeys(each.device for each in members))
        self.emulated = any(each.emulated for each in members)
        self.slots = sum(each.slots for each in members)
        self._free = [each for rank in range(self.slots) for each in members if rank < each.slots]
        self._changed = threading.Condition()
        self._lost_at, self._closed = 0.0, False

    def add(self, member: Checker) -> None:
        with self._changed:
            self.members = [*self.members, member]
            self._free += [member] * member.slots
            self._changed.notify_all()

    def check(self, submission: Submission) -> Result:
        """Raises CheckerLost once it has had no member for long."""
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


def whole_machine(device: DeviceName, jobs: int | None) -> Team:
    """A checker for each visible GPU, or one for the emulator."""
    kind = choose_device(device)
    count = _count_gpus() if kind == "cuda" else 1
    jobs = jobs or (usable_cores() if kind == "cpu" else min(usable_cores(), JOBS_FOR_A_GPU * count))
    with ThreadPoolExecutor(count) as threads:
        return Team(list(threads.map(lambda gpu: LocalChecker(kind, max(1, jobs // count), gpu), range(count))))


def _count_gpus() -> int:
    count = ctypes.c_int(1)
    ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(count))
    return count.value


def _missed(result: Result, gate: str, reason: str) -> Result:
    result.verdict, result.score, result.reason = "build_error", MISS, reason
    result.timing = result.speedup = None
    result.gates = [*result.gates, Gate(gate, False, reason)]
    return result
