"""An audit of a project's own tests, from its files to a stored run."""

import contextlib
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kernelgauge.audit.generation import MAX_MUTANTS, Faults
from kernelgauge.audit.progress import Progress
from kernelgauge.audit.project.baseline import left_out_lines, subject_of, survey
from kernelgauge.audit.project.judging import Expected, Judging
from kernelgauge.audit.project.messages import Collected, Project
from kernelgauge.audit.project.planting import Part
from kernelgauge.audit.project.sessions import Sessions
from kernelgauge.audit.project.sources import SourceFile
from kernelgauge.base.errors import InputError, KernelgaugeError, NoAnswerError
from kernelgauge.devices.choice import DeviceKind
from kernelgauge.run.records import Audited, Matrix, Mutant, Plan
from kernelgauge.run.store import RunWriter
from kernelgauge.run.tested import Tested
from kernelgauge.run.twins import mark_twins


@dataclass(frozen=True)
class Request:
    files: list[SourceFile]
    arguments: list[str]  # pytest's
    device: DeviceKind
    jobs: int
    faults: Faults
    changed: dict[str, set[int]] | None = None  # by file, the only lines that get mutants
    time_limit_s: float | None = None
    screens: bool = True


def audit_tests(request: Request, out: Path, progress: Progress, warn: Callable[[str], None]) -> None:
    """Adds to the run in `out`, skipping what it already holds. At the time limit, the rest stay pending."""
    project = Project(
        {each.name: str(each.path) for each in request.files}, request.arguments, request.device, request.screens
    )
    with contextlib.ExitStack() as stack:
        store = stack.enter_context(contextlib.closing(RunWriter(out)))
        store.require_kind(of_tests=True)
        sessions = stack.enter_context(contextlib.closing(Sessions(project, request.jobs, out / ".scratch")))
        if request.time_limit_s:
            limit = threading.Timer(request.time_limit_s, sessions.close)
            stack.callback(limit.cancel)
            limit.start()
        audit = _Audit(request, out, store, sessions, progress)
        try:
            audit.prepare(warn)
            audit.judge()
        except (KernelgaugeError, RuntimeError):  # the second: a closed pool takes no more work
            if not sessions.closed:
                raise
            if not audit.is_prepared:
                raise NoAnswerError(
                    "The time limit came before the tests had run on the original. Raise it, or name fewer tests."
                ) from None
        audit.drop_twins()


class _Audit:
    def __init__(self, request: Request, out: Path, store: RunWriter, sessions: Sessions, progress: Progress) -> None:
        self._request, self._out, self._store, self._sessions, self._progress = request, out, store, sessions, progress
        self._expected = Expected(sessions)
        self._matrices: dict[str, Matrix] = {}
        self._parts: dict[str, list[Part]] = {}
        self.is_prepared = False

    def prepare(self, warn: Callable[[str], None]) -> None:
        changed, collected = self._request.changed, self._sessions.collect()
        if not collected.tests:
            said = "\n".join(collected.errors.values()) or "Check the arguments after `--`."
            raise InputError(f"pytest collects no test. {said}")
        self._store.settle(collected.setting)
        stored = {file.name: self._resumed(file, collected) for file in self._request.files}
        files = [each for each in self._request.files if changed is None or changed[each.name]]
        if fresh := [each for each in files if not stored[each.name]]:
            found = survey(collected, self._sessions, self._expected, self._progress)
            stored |= {
                each.name: Matrix(found.audited(each, in_diff=changed is not None), {}, [], {}) for each in fresh
            }
            reached = any(matrix.tested.tests for matrix in stored.values() if matrix)
            if not reached and (changed is None or (not found.tests and not found.elsewhere)):
                raise found.refusal(files)
            for line in left_out_lines(found.left_out):
                warn(line)
        for file in self._request.files:
            untouched = Audited(subject_of(file), Plan({}, [], [], []), True, tested=Tested("", in_diff=True))
            matrix = stored[file.name] or Matrix(untouched, {}, [], {})
            self._store.put_subject(matrix.audited)
            if file in files:
                self._matrices[file.name], self._parts[file.name] = matrix, [Part(file, e) for e in matrix.plan.sources]
        self._plant()
        self.is_prepared = True

    def judge(self) -> None:
        """In the order of their ids, which are hashes: so those that a time limit leaves time for are a fair sample."""
        due: list[tuple[Mutant, Judging]] = []
        for name, matrix in self._matrices.items():
            judging = Judging(matrix, self._parts[name], self._sessions, self._expected, self._store)
            due += [(mutant, judging) for mutant in matrix.mutants if mutant.stage == "generated"]
        due.sort(key=lambda each: each[0].id)
        done = self._sessions.each(lambda each: each[1].judge(each[0]), due)
        for _ in self._progress.track("mutants", "under the tests", len(due), done):
            pass

    def drop_twins(self) -> None:
        for name in self._matrices:
            if matrix := self._store.matrix(name):
                judged = sorted((each for each in matrix.mutants if each.stage == "screened"), key=lambda each: each.id)
                self._store.put_mutants(name, mark_twins(judged))

    def _resumed(self, file: SourceFile, collected: Collected) -> Matrix | None:
        matrix = self._store.matrix(file.name)
        if not matrix or not matrix.tested.stamp:
            return None
        if (matrix.audited.subject, matrix.tested.stamp) != (subject_of(file), collected.stamp):
            raise InputError(
                f"The run in {self._out} holds {file.name} under other tests, or from before an edit. "
                "Choose another --out."
            )
        return matrix

    def _plant(self) -> None:
        """One sample is taken from all the files."""
        faults, changed = self._request.faults, self._request.changed
        found: list[tuple[Mutant, str]] = []
        for name, parts in self._progress.track("files", "finding mutants", len(self._parts), self._parts.items()):
            for index, part in enumerate(parts):
                mutants = part.mutants(index, faults.user_rules)
                mutants = [each for each in mutants if each.mutation.rule in faults.only_rules or not faults.only_rules]
                found += [(each, name) for each in mutants if changed is None or part.touches(each, changed[name])]
        found = sorted(found, key=lambda each: each[0].id)[: faults.sample]
        if len(found) > MAX_MUTANTS:
            raise InputError(
                f"These files give {len(found):,} mutants, and the limit is {MAX_MUTANTS:,}. Add --sample."
            )
        for name, matrix in self._matrices.items():
            known = {each.id for each in matrix.mutants}
            new = [mutant for mutant, file in found if file == name and mutant.id not in known]
            for mutant in new:
                self._parts[name][mutant.extension].describe(mutant)
            matrix.mutants += new
            self._store.put_mutants(name, new)
