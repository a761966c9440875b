"""Where submissions are judged. Episodes, rewards and the server know only `Checker`, so one may be anywhere."""

import contextlib
import ctypes
import functools
import queue
import secrets
import signal
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from kernelgauge.checking.engine import Engine
from kernelgauge.checking.result import Gate, Result
from kernelgauge.checking.score import MISS
from kernelgauge.devices.choice import DeviceKind, DeviceName, choose_device
from kernelgauge.errors import InputError, KernelgaugeError, NoAnswerError
from kernelgauge.gym.languages import foreign_build, foreign_source
from kernelgauge.gym.tasks import Submission
from kernelgauge.worker.pool import usable_cores

_NO_CODE = "The reply holds no code. Give one whole Python file that defines ModelNew, in a fenced block."
_TRIES = 4
_JOBS_FOR_A_GPU = 4  # solutions that build while one is timed; each holds a CUDA context
# How an engine words a worker, or the parent of all its workers, that was killed.
_KILLED = f"its process was killed by {signal.strsignal(signal.SIGKILL)}".lower()
_COMPILER_KILLED = "compiler was killed"
_ORPHANED = "process that starts workers has stopped"


class Checker(Protocol):
    """Safe to share between threads."""

    device: str
    emulated: bool
    slots: int  # how many submissions it can work on at once

    def check(self, submission: Submission) -> Result:
        """Raises InputError for a broken problem. A fault of the checker's own is `inconclusive`."""

    def close(self) -> None: ...


def no_answer(checker: Checker, reason: str) -> Result:
    return Result(
        verdict="inconclusive", score=None, reason=reason, device=checker.device, emulated=checker.emulated, seed=0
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
    """Several checkers as one. A submission waits for the slot that has been free longest."""

    def __init__(self, members: Sequence[Checker]) -> None:
        self.members = members
        self.device = ", ".join(dict.fromkeys(each.device for each in members))
        self.emulated = any(each.emulated for each in members)
        self.slots = sum(each.slots for each in members)
        self._free: queue.SimpleQueue[Checker] = queue.SimpleQueue()
        for rank in range(max(each.slots for each in members)):
            for member in members:
                if rank < member.slots:
                    self._free.put(member)

    def check(self, submission: Submission) -> Result:
        member = self._free.get()
        try:
            return member.check(submission)
        finally:
            self._free.put(member)

    def close(self) -> None:
        for member in self.members:
            member.close()


def whole_machine(device: DeviceName, jobs: int | None) -> Team:
    """A checker for each visible GPU, or one for the emulator."""
    kind = choose_device(device)
    count = _count_gpus() if kind == "cuda" else 1
    jobs = jobs or (usable_cores() if kind == "cpu" else min(usable_cores(), _JOBS_FOR_A_GPU * count))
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
