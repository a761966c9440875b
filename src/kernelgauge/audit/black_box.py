"""Run a user's own checker, a command, on exported mutants."""

import contextlib
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kernelgauge.analysis.export import as_file, export_mutant
from kernelgauge.analysis.witness import status_of
from kernelgauge.audit.progress import Progress
from kernelgauge.audit.subjects import Given
from kernelgauge.base.errors import InputError, NoAnswerError
from kernelgauge.base.signals import signal_group
from kernelgauge.process.confinement import die_with_parent
from kernelgauge.run.records import Checked, Matrix, Mutant, Run, Subject
from kernelgauge.run.store import RunWriter, load_run
from kernelgauge.task.task import Task

_EXAMPLE = "as in --checker 'python harness.py {problem} {solution}'"
_LAST_WORDS_BYTES = 4000


@dataclass(frozen=True)
class Checker:
    """It passes a solution by exiting with 0. No shell reads the command, so no file's name can become code."""

    command: str
    sample: int
    timeout_s: float

    def __post_init__(self) -> None:
        try:
            words = shlex.split(self.command)
        except ValueError as error:
            raise InputError(f"The checker's command can't be read: {str(error).lower()}. Mend its quotes.") from None
        if "{solution}" not in self.command:
            raise InputError(f"The checker's command must say where the solution's file goes, {_EXAMPLE}.")
        if not shutil.which(words[0]):
            raise InputError(f"The checker's program {words[0]!r} was not found. Name one that runs, {_EXAMPLE}.")
        if not self.timeout_s > 0:
            raise InputError(f"The checker's timeout is {self.timeout_s}. Give a number of seconds above 0.")

    def refusal(self, task: Task, solution: str) -> str | None:
        """None if it passes the solution. Otherwise how it ended, and the end of its output."""
        with tempfile.TemporaryDirectory(prefix="kernelgauge-") as folder, tempfile.TemporaryFile() as output:
            # Under the problem's own name, since some harnesses read its level and number from that.
            problem = Path(folder, "problems", *(part.strip(".") or "_" for part in task.name.split("/")))
            files = {"{problem}": problem.with_name(f"{problem.name}.py"), "{solution}": Path(folder, "solution.py")}
            words = shlex.split(self.command)
            for (mark, path), text in zip(files.items(), (task.source, solution), strict=True):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8")
                words = [word.replace(mark, str(path)) for word in words]
            ending = self._run(words, output.fileno())
            output.seek(max(0, output.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
            said = output.read().decode(errors="replace").strip()
        return ending and ending + (":\n" if "\n" in said else ": " if said else "") + said

    def _run(self, words: list[str], output: int) -> str | None:
        try:
            process = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=die_with_parent,
            )
        except OSError as error:
            raise InputError(f"The checker's program {words[0]!r} can't be started: {error.strerror}.") from None
        try:
            status = process.wait(self.timeout_s)
        except subprocess.TimeoutExpired:
            return f"it did not finish within {self.timeout_s:g} s"
        finally:
            signal_group(process.pid)
            process.wait()
        return f"it exited with status {status}" if status else None


class Harness:
    """A checker, through one audit. It meets each original once, and as early as it can."""

    def __init__(self, checker: Checker, warn: Callable[[str], None]) -> None:
        self.checker, self._warn = checker, warn
        self.refusals: dict[str, str | None] = {}

    def try_originals(self, subjects: list[Given], grafted: Callable[[Given], Subject | None]) -> None:
        """Up to the first that it passes. Raises if it passes none, since nothing could then be learnt of it."""
        for given in (each for each in subjects if not each.unreadable):
            subject = grafted(given) if given.solution is None else Subject(given.problem, given.solution)
            if subject and not self.refusal(subject, warns=len(subjects) > 1):
                return
        for name, refusal in self.refusals.items():
            raise _rejects_anything(name, refusal or "")

    def refusal(self, subject: Subject, *, warns: bool = True) -> str | None:
        if (name := subject.problem.name) not in self.refusals:
            self.refusals[name] = refusal = self.checker.refusal(subject.problem, as_file(subject))
            if refusal and warns:
                self._warn(f"The checker rejects the correct solution of {name}. On it, {refusal}")
        return self.refusals[name]


def _rejects_anything(name: str, refusal: str) -> NoAnswerError:
    return NoAnswerError(
        f"The checker rejects the correct solution of {name}, so it would reject anything. It must exit with 0 for a "
        f"pass. On it, {refusal}"
    )


def run_checker(harness: Harness, out: Path, progress: Progress) -> None:
    """Stores each verdict as it comes. An original that was refused is tried again, since its harness may be mended."""
    checker = harness.checker
    with contextlib.closing(RunWriter(out)) as store:
        run = load_run(out)
        refusals: dict[str, str] = {}
        judged = 0
        for matrix in (each for each in run.matrices if harness.refusals.get(each.name)):  # whatever the sample holds
            matrix.audited.checkers.setdefault(checker.command, Checked()).refusal = harness.refusals[matrix.name]
            store.put_subject(matrix.audited)
        for matrix, mutant in progress.track("checker", "judging", checker.sample, _candidates(run)):
            checked = matrix.audited.checkers.setdefault(checker.command, Checked())
            if not checked.passed:
                checked.refusal = harness.refusal(matrix.audited.subject)
            if checked.refusal:
                refusals[matrix.name] = checked.refusal
            else:
                if mutant.id not in checked.passed:
                    task = matrix.audited.subject.problem
                    checked.passed[mutant.id] = not checker.refusal(task, export_mutant(run, mutant.id))
                judged += 1
            store.put_subject(matrix.audited)
            if judged == checker.sample:
                break
    if refusals and not judged:
        raise _rejects_anything(*next(iter(refusals.items())))


def _candidates(run: Run) -> list[tuple[Matrix, Mutant]]:
    """By id, which is a hash: a fair sample, and a larger one holds every smaller."""
    found = [
        (matrix, mutant)
        for matrix in run.matrices
        for mutant in matrix.mutants
        if matrix.audited.admitted
        and not mutant.mutation.second_rule
        and status_of(matrix, mutant, "measured", "general") == "witnessed"
        and not _strays(matrix, mutant)
    ]
    return sorted(found, key=lambda each: each[1].id)


def _strays(matrix: Matrix, mutant: Mutant) -> bool:
    """Another harness has no guard bands or deadlines, and its GPU may be shared."""
    return any(
        cell.observation.unsafe or cell.observation.stray_writes
        for trial, attempts in matrix.cells[mutant.id].items()
        if matrix.plan.trials[trial].recipe.sizes == matrix.plan.sizes
        for cell in attempts
    )
