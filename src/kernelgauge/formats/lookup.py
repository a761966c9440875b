"""From what a user calls a problem to the problem: its text, its path, a folder, or a bundled name."""

import os
from collections.abc import Iterable
from pathlib import Path

from kernelgauge import bundled
from kernelgauge.base.errors import InputError
from kernelgauge.base.files import MAX_SOURCE_BYTES, Source, clean, unfenced
from kernelgauge.task.source import problem_files, read_problem
from kernelgauge.task.task import Task


def is_text(given: object) -> bool:
    """A problem's text has several lines, and no path or name does."""
    return isinstance(given, str) and "\n" in given


def find_problem(given: object) -> Task:
    if not isinstance(given, str | os.PathLike) or not str(given).strip():
        raise InputError(f"The problem is {given!r:.60}. Give its source, its path, or a bundled problem's name.")
    return problem_from_text(str(given)) if is_text(given) else read_problem(bundled.resolve(Path(given)))


def find_problems(given: Iterable[Source]) -> list[Task]:
    """A folder stands for its files, and nothing at all for the bundled problems."""
    found: list[Task] = []
    for each in list(given) or bundled.problems():
        found += map(find_problem, problem_files(Path(each)) if os.path.isdir(each) else [each])
    return list(dict.fromkeys(found))


def problem_from_text(text: str, cast_to: str | None = None) -> Task:
    if len(text) > MAX_SOURCE_BYTES:
        raise InputError(f"The problem is over the limit of {MAX_SOURCE_BYTES // 2**20} MiB. Is it the right text?")
    return Task("problem", unfenced(clean(text)), cast_to)
