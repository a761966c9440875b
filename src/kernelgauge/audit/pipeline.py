"""An audit, from subjects to a stored run."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from kernelgauge.audit import turns
from kernelgauge.audit.admission import graft_and_plan, make_plan
from kernelgauge.audit.generation import Faults
from kernelgauge.audit.needs import Wanted, extend_plan
from kernelgauge.audit.planting import Planting
from kernelgauge.audit.progress import Progress
from kernelgauge.audit.reach import find_unreached
from kernelgauge.audit.search import Search
from kernelgauge.audit.subjects import Given
from kernelgauge.audit.trials import shortened
from kernelgauge.audit.workers import Workers
from kernelgauge.base.errors import InputError, KernelgaugeError, NoAnswerError
from kernelgauge.build.artifacts import Built
from kernelgauge.devices.choice import DeviceKind
from kernelgauge.process.pool import as_they_finish
from kernelgauge.process.worker import WorkerLost
from kernelgauge.run.records import Audited, Matrix, Subject
from kernelgauge.run.store import RunWriter

_PREPARED_AT_ONCE = 3  # while a GPU judges some subjects, the cores compile and screen the next ones
_TURNS_IN_A_LIMIT = 4
TOO_SHORT = "The time limit came before any problem was admitted. Raise it, or repeat the command to go on."


@dataclass(frozen=True)
class Options:
    device: DeviceKind
    jobs: int
    faults: Faults = field(default_factory=Faults)
    screen: bool = True
    wanted: Wanted = field(default_factory=Wanted)
    short_search: bool = False
    time_limit_s: float = math.inf


def run_audit(subjects: list[Given], out: Path, options: Options, progress: Progress) -> bool:
    """Adds to the run in `out`, skipping what it already holds. False if the time limit came first.

    Raises if none of the subjects can be admitted.
    """
    deadline = time.monotonic() + options.time_limit_s
    with contextlib.ExitStack() as stack:
        store = stack.enter_context(contextlib.closing(RunWriter(out)))
        store.require_kind(of_tests=False)
        matrices = {each.problem.name: _resumed(each, store, out) for each in subjects}
        threads = stack.enter_context(contextlib.ExitStack())  # end after the workers, so that none waits on one
        workers = stack.enter_context(contextlib.closing(Workers(options.device, options.jobs)))
        store.settle(workers.setting)
        audit = _Audit(workers, store, options, progress, subjects, threads)
        if deadline < math.inf:
            limit = threading.Timer(deadline - time.monotonic(), workers.close)
            stack.callback(limit.cancel)
            limit.start()
        try:
            while audit.open:
                audit.give_turns(matrices)
                matrices |= {name: _resumed(given, store, out) for name, given in audit.open.items()}
        except (KernelgaugeError, RuntimeError):  # the second: a closed pool takes no more work
            if not workers.closed:
                raise
    if audit.failures:
        raise next(iter(audit.failures.values()))
    if not any(matrix.audited.admitted for matrix in matrices.values()):
        if audit.open:
            raise NoAnswerError(TOO_SHORT)
        raise audit.refusals[0] if len(matrices) == 1 else NoAnswerError("None of the problems could be admitted.")
    return not audit.open


def grafted_subject(given: Given, device: DeviceKind) -> Subject | None:
    """With the library's kernels, for whoever needs the solution before an audit. None if it can't be made."""
    with contextlib.suppress(KernelgaugeError), contextlib.closing(Workers(device, 1)) as workers:
        return Subject(given.problem, workers.emulator.graft(given.problem, workers.target).solution)
    return None


def _resumed(given: Given, store: RunWriter, out: Path) -> Matrix:
    """A grafted subject keeps the kernels that it began with, though the library may have changed since."""
    name, stored = given.problem.name, store.matrix(given.problem.name)
    if stored and not stored.audited.refusal:
        solution = None if stored.audited.graft else stored.audited.subject.solution
        if (stored.audited.subject.problem, solution) == (given.problem, given.solution):
            return stored
    if stored and stored.audited.admitted:
        raise given.unreadable or InputError(
            f"The run in {out} holds {name} with another problem file or solution. Choose another --out."
        )
    return Matrix(Audited(Subject(given.problem, given.solution or "")), {}, [], {})


class _Audit:
    def __init__(
        self,
        workers: Workers,
        store: RunWriter,
        options: Options,
        progress: Progress,
        subjects: list[Given],
        threads: contextlib.ExitStack,
    ) -> None:
        prepared_at_once = max(1, min(len(subjects), max(_PREPARED_AT_ONCE, options.jobs // 2)))
        self._preparing, self._judging = (
            ThreadPoolExecutor(prepared_at_once),
            ThreadPoolExecutor(workers.judged_at_once),
        )
        for each in (self._preparing, self._judging):
            threads.callback(each.shutdown, cancel_futures=True)
        self._cores = -(-options.jobs // prepared_at_once) + 1  # for each subject that is being prepared
        self._turn_s = min(turns.FIRST_TURN_S, options.time_limit_s / _TURNS_IN_A_LIMIT)
        self._workers = workers
        self._store = store
        self._options = options
        self._progress = progress
        self.open = {each.problem.name: each for each in subjects}
        self.refusals: list[KernelgaugeError] = []
        self.failures: dict[str, KernelgaugeError] = {}

    def give_turns(self, matrices: dict[str, Matrix]) -> None:
        """One to each subject that is still open."""
        names = list(self.open)

        def prepare(name: str) -> dict[str, Built]:
            return self._prepare(self.open[name], matrices[name])

        def finish(name: str, builds: Callable[[str], dict[str, Built]]) -> Matrix | None:
            with contextlib.suppress(turns.SetAside):
                return self._judge(matrices[name], builds(name))
            return None

        if not self._workers.can.times:  # the same workers prepare and judge
            judged: Iterator[Matrix | None] = (finish(name, prepare) for name in names)
        else:  # not in order: a slow subject must not hide those behind it
            prepared = {name: self._preparing.submit(prepare, name) for name in names}
            judged = as_they_finish(self._judging, lambda name: finish(name, lambda _: prepared[name].result()), names)
        for matrix in filter(None, judged):
            del self.open[matrix.name]
            if matrix.name not in self.failures:  # a cluster takes a finished problem for done
                self._progress.finished(matrix)
        self._turn_s *= 2

    def _turn(self) -> turns.Turn:
        return turns.Turn(self._turn_s, lambda: len(self.open) > 1)

    def _prepare(self, given: Given, matrix: Matrix) -> dict[str, Built]:
        """All that needs no GPU."""
        self._progress.started(matrix.name)
        is_safe = self._workers.can.contains_faults
        with self._refusing(matrix):
            if given.unreadable:
                raise given.unreadable
            if matrix.audited.plan is None:
                self._store.forget(matrix.name)
                screen = is_safe or self._options.screen
                if given.solution is None:
                    matrix.audited = graft_and_plan(given.problem, self._workers, screen=screen)
                else:
                    matrix.audited.plan = make_plan(matrix.audited.subject, self._workers, screen=screen)
                if self._options.short_search:
                    matrix.audited.plan = shortened(matrix.plan)
                self._store.put_subject(matrix.audited)
            extend_plan(matrix, self._options.wanted, self._store)
            if is_safe:
                Search(matrix, self._workers, self._workers.emulator, self._store, self._progress).admit()
            planting = Planting(matrix, self._workers, self._store, self._progress, self._cores, self._turn())
            return planting.plant(self._options.faults)
        return {}

    def _judge(self, matrix: Matrix, builds: dict[str, Built]) -> Matrix:
        if not matrix.audited.refusal:
            with self._refusing(matrix), self._workers.judge() as judge:
                search = Search(matrix, self._workers, judge, self._store, self._progress, self._turn())
                search.admit()
                search.search(builds, self._options.wanted)
                self._store.put_mutants(matrix.name, find_unreached(matrix, self._workers, judge))
        return matrix

    @contextlib.contextmanager
    def _refusing(self, matrix: Matrix) -> Iterator[None]:
        """A failure costs that subject alone. After admission it also ends the command, once the others are done."""
        try:
            yield
        except KernelgaugeError as error:
            if self._workers.closed:
                raise
            if matrix.audited.admitted:
                self.failures[matrix.name] = error
                return
            refusal = NoAnswerError(f"The solution can't be run: {error}.") if isinstance(error, WorkerLost) else error
            self.refusals.append(refusal)
            matrix.audited.refusal = str(refusal)
            self._store.put_subject(matrix.audited)
