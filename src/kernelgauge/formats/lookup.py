"""From what a user calls a problem to the problem: its text, its path, a folder, or a bundled name."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kernelgauge import bundled
from kernelgauge.base.errors import InputError
from kernelgauge.base.files import MAX_SOURCE_BYTES, Source, clean, read_solution, unfenced
from kernelgauge.formats.files import problem_files, read_problem
from kernelgauge.formats.naming import function_solution, function_task, names_function
from kernelgauge.task.arguments import read_arguments
from kernelgauge.task.code import Solution
from kernelgauge.task.task import Task


def is_text(given: object) -> bool:
    """A problem's text has several lines, and no path or name does."""
    return isinstance(given, str) and "\n" in given


class Reading(NamedTuple):
    """What a user adds to a problem."""

    inputs: Source | None = None  # FILE:FUNCTION
    arguments: Source | None = None  # a file of roles and ranges
    backward: bool = False
    format: str | None = None  # if given, it must be the problem's

    def applied(self, task: Task) -> Task:
        if self.format not in (None, task.format):
            raise InputError(f"The problem {task.name} is in the format {task.format}, and not {self.format}.")
        if self.inputs is not None and not task.reference:
            raise InputError(f"--inputs is for a reference that is named as FILE.py:FUNCTION, and {task.name} is not.")
        declared = read_arguments(Path(self.arguments)) if self.arguments else ()
        return replace(task, declared=task.declared + declared, backward=self.backward)


def find_problem(given: object, reading: Reading | None = None) -> Task:
    reading = reading or Reading()
    if not isinstance(given, str | os.PathLike) or not str(given).strip():
        raise InputError(f"The problem is {given!r:.60}. Give its source, its path, or a bundled problem's name.")
    if is_text(given):
        return reading.applied(problem_from_text(str(given)))
    if names_function(given):
        return reading.applied(function_task(given, reading.inputs))
    return reading.applied(read_problem(bundled.resolve(Path(given))))


def find_solution(given: Source, task: Task) -> str | Solution:
    """From its path. Where the reference is a function and none is named, it is the one of the same name."""
    if names_function(given):
        return function_solution(given)
    if task.reference:
        return function_solution(f"{given}:{task.reference.entry}")
    return read_solution(Path(given))


def find_problems(given: Iterable[Source], reading: Reading | None = None) -> list[Task]:
    """A folder stands for its files, and nothing at all for the bundled problems."""
    found: list[Task] = []
    for each in list(given) or bundled.problems():
        found += [
            find_problem(file, reading) for file in (problem_files(Path(each)) if os.path.isdir(each) else [each])
        ]
    return list(dict.fromkeys(found))


def problem_from_text(text: str, cast_to: str | None = None) -> Task:
    if len(text) > MAX_SOURCE_BYTES:
        raise InputError(f"The problem is over the limit of {MAX_SOURCE_BYTES // 2**20} MiB. Is it the right text?")
    return Task("problem", unfenced(clean(text)), cast_to)
