"""What runs on a node: one actor for each place. All that it needs arrives in its calls."""

import contextlib
import dataclasses
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from kernelgauge.audit.pipeline import Options, run_audit
from kernelgauge.audit.progress import Progress
from kernelgauge.audit.subjects import Given
from kernelgauge.base import cache
from kernelgauge.base.errors import InputError, KernelgaugeError, UnsupportedError, summarise
from kernelgauge.checking.result import Result
from kernelgauge.devices.choice import PROBES, DeviceName, choose_device
from kernelgauge.process.confinement import Access
from kernelgauge.run.records import Matrix, Run
from kernelgauge.run.store import RunWriter, stream_folder
from kernelgauge.service.checker import Submission
from kernelgauge.service.local import LocalChecker

T = TypeVar("T")

_REPORT_EVERY_S = 1.0
_LEAST_SEND_EVERY_S, _SEND_SHARE = 2.0, 0.05  # of the time, for reading problems that are under way
# A node that is going down may lose its workers first, and the audit would blame that on mutants.
_OUTLIVE_S = 0.5


@dataclass
class Report:
    """Of an audit that is under way."""

    stages: dict[str, tuple[str, int, int]]  # by problem: the stage, its steps that are done, and all of them
    run: Run | None  # the problems that may have changed, each whole
    finished: set[str]
    over: bool
    error: KernelgaugeError | None


class Node:
    def settle(self, device: DeviceName) -> str:
        """The device's name. `auto` means the GPU that it was given, whoever made it."""
        self._kind = choose_device(device)
        if self._kind == "cpu" and device != "cpu":
            choose_device("cuda")  # says why not
        return PROBES[self._kind]()

    def ping(self) -> None:
        pass

    def open_checker(self, jobs: int, served: Access | None) -> tuple[str, bool]:
        self._checker = LocalChecker(self._kind, jobs, served=served)
        return self._checker.device, self._checker.emulated

    def check(self, submission: Submission) -> Result:
        return self._checker.check(submission)

    def start_audit(self, subjects: list[Given], stored: list[Matrix], options: Options, out: Path) -> None:
        self._audit = _PrivateAudit(subjects, stored, dataclasses.replace(options, device=self._kind), out)

    def report(self) -> Report:
        return self._audit.report()


class _PrivateAudit(Progress):
    """Into a run of its own, which starts with what the real one holds of these problems."""

    def __init__(self, subjects: list[Given], stored: list[Matrix], options: Options, out: Path) -> None:
        self._folder = cache.scratch_folder()
        with contextlib.closing(RunWriter(self._folder)) as store:
            for matrix in stored:
                store.put_matrix(matrix)
        self._stages: dict[str, tuple[str, int, int]] = {}
        self._started: set[str] = set()
        self._finished: set[str] = set()
        self._sent: set[str] = set()  # in their last state
        self._error: KernelgaugeError | None = None
        self._next_send = 0.0
        self._thread = threading.Thread(target=self._run, args=(subjects, options, out), daemon=True)
        self._thread.start()

    def _run(self, subjects: list[Given], options: Options, out: Path) -> None:
        try:
            run_audit(subjects, self._folder, options, self)
        except KernelgaugeError as error:
            error.args = (str(error).replace(str(self._folder), str(out)),)
            self._error = error
        except Exception as error:
            self._error = UnsupportedError(f"kernelgauge failed on a node ({summarise(error)}).")

    def started(self, problem: str) -> None:
        self._started.add(problem)

    def track(self, problem: str, stage: str, total: int, steps: Iterable[T]) -> Iterator[T]:
        for done, step in enumerate(steps):
            self._stages[problem] = stage, done, total
            yield step

    def finished(self, matrix: Matrix) -> None:
        self._started.add(matrix.name)
        self._finished.add(matrix.name)

    def report(self) -> Report:
        self._thread.join(_REPORT_EVERY_S)
        over, finished, run = not self._thread.is_alive(), set(self._finished), None
        changed = set(self._started) - self._sent
        if changed and (over or finished - self._sent or time.monotonic() >= self._next_send):
            run = self._read(changed, patient=not over)
        if run:
            self._sent = finished
            time.sleep(_OUTLIVE_S)
        if over:
            shutil.rmtree(self._folder, ignore_errors=True)
        else:
            self._folder.touch()  # or the cache would take it for abandoned
        return Report(dict(self._stages), run, set(self._sent), over, self._error if over else None)

    def _read(self, names: set[str], *, patient: bool) -> Run | None:
        began = time.monotonic()
        try:
            run = stream_folder(self._folder, prefixes=tuple(names)).whole()
        except InputError:  # such as a run that holds nothing yet
            if patient:
                return None
            raise
        self._next_send = began + max(_LEAST_SEND_EVERY_S, (time.monotonic() - began) / _SEND_SHARE)
        return Run(run.setting, [each for each in run.matrices if each.name in names])
