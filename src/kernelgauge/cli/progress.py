"""An audit's progress on stderr: bars on a terminal, and plain lines in a log."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import rich.progress

from kernelgauge.audit.progress import Progress
from kernelgauge.cli.output import Log, console, counted, plain
from kernelgauge.run.records import Matrix

T = TypeVar("T")

_LOG_EVERY_S = 15


class TerminalProgress(Progress):
    def __init__(self, problems: int) -> None:
        self._problems = problems
        self._finished = 0
        self._console = console(stderr=True)
        self._bars = rich.progress.Progress(
            rich.progress.SpinnerColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            disable=not self._console.is_terminal,
        )
        self._overall = self._bars.add_task("starting", total=problems)
        self._lines = Log(self._status)
        self._showing = self._bars if self._console.is_terminal else self._lines

    def __enter__(self) -> "TerminalProgress":
        self._showing.__enter__()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._showing.__exit__(None, None, None)
        if kind is KeyboardInterrupt:
            self._console.print("Interrupted. Nothing is lost: repeat the command to resume.")

    def started(self, problem: str) -> None:
        self._bars.update(self._overall, description=counted(self._problems, "problem"))

    def track(self, problem: str, stage: str, total: int, steps: Iterable[T]) -> Iterator[T]:
        description = plain(f"{problem}: {stage}")
        task = self._bars.add_task(description.plain, total=total)
        try:
            for done, step in enumerate(steps):
                if not self._console.is_terminal and self._lines.silence_s > _LOG_EVERY_S:
                    self._log(f"{description}, {done} of {total}")
                yield step
                self._bars.advance(task)
        finally:
            self._bars.remove_task(task)

    def finished(self, matrix: Matrix) -> None:
        self._finished += 1
        self._bars.advance(self._overall)
        if matrix.audited.admitted or self._problems > 1:  # a lone refusal is the command's one message
            outcome = (
                f"not audited. {matrix.audited.refusal}" if matrix.audited.refusal else f"{len(matrix.mutants)} mutants"
            )
            self._log(f"[{self._finished}/{self._problems}] {matrix.name}: {outcome}")

    def _status(self) -> list[str]:
        """One step of a slow solution can take minutes, and a log has no spinner."""
        stages = [each for each in self._bars.tasks if each.id != self._overall]
        return [f"still at {each.description}, {each.completed} of {each.total}" for each in stages] or [
            "still working"
        ]

    def _log(self, line: str) -> None:
        self._console.print(plain(self._lines.stamped(line)), soft_wrap=True)
