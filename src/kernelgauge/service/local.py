"""The checkers of this machine."""

import contextlib
import ctypes
import functools
import threading
from concurrent.futures import ThreadPoolExecutor

from kernelgauge.base.causes import Cause, Location
from kernelgauge.base.errors import InputError, KernelgaugeError, NoAnswerError
from kernelgauge.checking.engine import Engine
from kernelgauge.checking.result import Gate, Result, fresh_seed, no_answer
from kernelgauge.checking.score import MISS
from kernelgauge.devices.choice import CAPABILITIES, DeviceKind, DeviceName, choose_for_rewards
from kernelgauge.process.confinement import Access
from kernelgauge.process.machine import usable_cores
from kernelgauge.service.checker import Submission
from kernelgauge.service.languages import foreign_build, foreign_source
from kernelgauge.service.pool import CheckerPool
from kernelgauge.task.code import as_solution

# Solutions that build while one is timed. Each holds a CUDA context and its weights, so only a large GPU takes more.
JOBS_FOR_A_GPU, _MOST_JOBS, _GPU_BYTES_A_JOB = 4, 12, 6 * 2**30

_NO_CODE = "The reply holds no code. Give one whole Python file that defines what the task names, in a fenced block."
_TRIES = 4


class LocalChecker:
    """One GPU, or the emulator. It outlives its workers: a check that loses one is made again."""

    def __init__(self, kind: DeviceKind, jobs: int, gpu: int = 0, served: Access | None = None) -> None:
        """`served` is a server's own access, and has problems confined too."""
        self._start = functools.partial(Engine, kind, jobs, gpu, served=served)
        self._engine = self._start()
        self._lock = threading.Lock()
        self._closed = False
        self.device, self.emulated, self.slots = self._engine.device, self._engine.emulated, jobs

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._engine.close()

    def check(self, submission: Submission) -> Result:
        self._engine.sandboxes.refuse_if_unconfined(submission.terms.access)
        solution, language = as_solution(submission.solution).source, submission.language
        if language is None:
            return self._check(submission)
        if not solution.strip():
            return _missed(no_answer(self, ""), "no_code", _NO_CODE)
        if reason := foreign_source(solution, language):
            return _missed(no_answer(self, ""), "wrong_language", reason)
        result = self._check(submission)
        reason = foreign_build(solution, language, result) if result.passed else None
        return _missed(result, "wrong_language", reason) if reason else result

    def _check(self, submission: Submission) -> Result:
        # One seed for every try, so a solution that kills itself gets no luckier inputs, and ends as a crash.
        seed = fresh_seed() if submission.seed is None else submission.seed
        for tries_left in reversed(range(_TRIES)):
            with self._lock:
                engine = self._engine
            try:
                result = engine.check(submission.problem, submission.solution, submission.terms, seed)
            except InputError as error:
                if error.cause != "killed" or not tries_left:
                    raise
                continue
            except RuntimeError:  # a closed engine starts nothing
                with self._lock:
                    if engine is self._engine and not self._closed:
                        raise
                result = no_answer(self, "The process that starts workers has stopped.", seed)
            if self._closed:
                raise NoAnswerError("The checker was closed.")
            if result.verdict == "inconclusive" and (engine.stopped or engine is not self._engine):
                self._replace(engine)
            elif result.cause != "killed":
                break
        return result

    def _replace(self, engine: Engine) -> None:
        with self._lock, contextlib.suppress(KernelgaugeError):  # then the next try finds it stopped again
            if engine is self._engine and not self._closed:
                self._engine = self._start()
                engine.close()


def one_device(kind: DeviceKind, gpu: int) -> CheckerPool:
    return CheckerPool([LocalChecker(kind, default_jobs(kind), gpu)])


def whole_machine(device: DeviceName, jobs: int | None, served: Access | None = None) -> CheckerPool:
    """A checker for each visible GPU, or one for the emulator, to give rewards."""
    kind = choose_for_rewards(device)
    count = _count_gpus() if kind == "cuda" else 1
    jobs = jobs or default_jobs(kind, count)
    with ThreadPoolExecutor(count) as threads:
        return CheckerPool(
            list(threads.map(lambda gpu: LocalChecker(kind, max(1, jobs // count), gpu, served), range(count)))
        )


def default_jobs(kind: DeviceKind, gpus: int = 1) -> int:
    if not CAPABILITIES[kind].times:
        return usable_cores()
    size_bytes = ctypes.c_size_t()
    if kind == "cuda":
        ctypes.CDLL("libcuda.so.1").cuDeviceTotalMem_v2(ctypes.byref(size_bytes), 0)
    return min(usable_cores(), gpus * max(JOBS_FOR_A_GPU, min(_MOST_JOBS, size_bytes.value // _GPU_BYTES_A_JOB)))


def _count_gpus() -> int:
    count = ctypes.c_int(1)
    ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(count))
    return count.value


def _missed(result: Result, cause: Cause, reason: str) -> Result:
    result.cause, result.location = cause, Location()
    result.verdict, result.score, result.reason = "build_error", MISS, reason
    result.withdraw_times()
    result.gates = [*result.gates, Gate("code" if cause == "no_code" else "language", False, reason)]
    return result
