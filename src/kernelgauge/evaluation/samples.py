"""A model's folder, read: each solution with its problem."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from kernelgauge.base import cache
from kernelgauge.base.errors import InputError
from kernelgauge.base.files import MAX_SOURCE_BYTES, clean, read_text, unfenced
from kernelgauge.evaluation.problems import Problem, Problems
from kernelgauge.evaluation.store import natural_order
from kernelgauge.formats.lookup import Reading, find_problem, find_solution
from kernelgauge.formats.readers.carrying import files_used_by
from kernelgauge.service.lists import RUN_FILE
from kernelgauge.task.code import Solution
from kernelgauge.task.task import Task

MOST_FILES = 200_000  # in one model's folder


@dataclass(frozen=True)
class Found:
    """A solution's file. Where it, or its problem, can't be read, the error stands in its place."""

    file: Path
    problem: Problem
    task: Task | InputError
    task_digest: str
    solution: str | Solution | InputError


@dataclass(frozen=True)
class Folder:
    samples: list[Found]
    strays: list[Path]  # files that fit no problem


class _Claim(msgspec.Struct):
    """What shows a JSON file to be meant as a solution."""

    definition: object = None
    spec: object = None
    sources: object = None


def model_names(folders: Sequence[Path]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for folder in folders:
        if not os.path.isdir(folder):
            fault = "is not a folder" if os.path.exists(folder) else "does not exist"
            raise InputError(f"{folder} {fault}. Name a folder of solutions for each model.")
        first = named.setdefault(clean(Path(os.path.abspath(folder)).name), folder)
        if not first.samefile(folder):
            raise InputError(f"A model is named after its folder, and {first} and {folder} have one name. Rename one.")
    return named


class FolderReader:
    """Each problem is read once, for all the models."""

    def __init__(self, problems: Problems, reading: Reading) -> None:
        self._problems, self._reading = problems, reading
        self._tasks: dict[Problem, tuple[Task | InputError, str]] = {}
        self._defined = [each for each in problems.all if _takes_json(each.path)]

    def read(self, folder: Path) -> Folder:
        samples, strays, parts = [], [], set[Path]()
        self_named: set[Path] = set()
        for file in _files_in(folder, (".py", ".json") if self._defined else (".py",)):
            within, claim = file.relative_to(folder), _claim_of(file)
            if claim == _Claim():  # it is some other JSON
                continue
            if claim and claim.definition:
                problem = named = self._defined_as(str(claim.definition), within)
            elif not (problem := (named := self._problems.named_by(within))) and not RUN_FILE.fullmatch(file.name):
                is_alone = len(self._problems.all) == 1
                problem = self._problems.all[0] if is_alone else self._problems.holding(within)
            if problem is None:
                strays.append(file)
                continue
            samples.append(self._found(file, problem))
            parts |= _parts_of(samples[-1])
            if named and not (file.suffix == ".py" and _takes_json(problem.path)):
                self_named.add(file)
        # A file that a solution imports or lists is part of that one, and no sample of its own.
        samples = [each for each in samples if each.file in self_named or each.file not in parts]
        if not samples:
            example = self._problems.all[0].names[0]
            raise InputError(
                f"No file in {folder} fits a problem. Name a solution after its problem, as in {example}.py or "
                f"{example}/1.py; or as KernelBench does, with --problems naming the folder that holds its levels."
            )
        return Folder(samples, [each for each in strays if each not in parts])

    def _found(self, file: Path, problem: Problem) -> Found:
        task, digest = self._task(problem)
        try:
            return Found(file, problem, task, digest, find_solution(file, task) if isinstance(task, Task) else "")
        except InputError as error:
            return Found(file, problem, task, digest, error)

    def _task(self, problem: Problem) -> tuple[Task | InputError, str]:
        if problem not in self._tasks:
            try:
                task = find_problem(problem.path, self._reading)
                self._tasks[problem] = task, cache.digest(msgspec.json.encode(task.without_paths()))
            except InputError as error:
                self._tasks[problem] = error, cache.digest(clean(str(error)).encode())
        return self._tasks[problem]

    def _defined_as(self, name: str, file: Path) -> Problem | None:
        """A definition's name is usually its file's, or its folder's."""
        tasks = ((each, self._task(each)[0]) for each in self._defined)
        stated = (each for each, task in tasks if isinstance(task, Task) and task.name == name)
        return self._problems.called(name, file) or next(stated, None)


def content_of(found: Found) -> object:
    """What a verdict on it depends on, wherever its file is and whatever that is called."""
    solution = found.solution
    if isinstance(solution, InputError):
        return [clean(str(solution))]
    return replace(solution, path="") if isinstance(solution, Solution) and not solution.files else solution


def _files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    files = []
    for count, file in enumerate(_walk(folder, set())):
        if count == MOST_FILES:
            raise InputError(f"{folder} holds over {MOST_FILES:,} files. Is it one model's folder of solutions?")
        if file.suffix.lower() in suffixes:
            files.append(file)
    return sorted(files, key=lambda each: natural_order(str(each)))


def _walk(folder: Path, seen: set[str]) -> Iterator[Path]:
    """It follows links, but not in a circle."""
    if (real := os.path.realpath(folder)) not in seen:
        for entry in list(os.scandir(folder)):
            if not entry.name.startswith((".", "__")):
                yield from _walk(Path(entry), seen | {real}) if entry.is_dir() else [Path(entry)] * entry.is_file()


def _takes_json(problem: Path) -> bool:
    return problem.suffix.lower() == ".json" or os.path.isfile(problem / "definition.json")


def _claim_of(file: Path) -> _Claim | None:
    """None for Python, and for JSON that is broken: its name may still show whose failure that is."""
    if file.suffix.lower() == ".json":
        with contextlib.suppress(InputError, msgspec.DecodeError, RecursionError):
            document = msgspec.json.decode(unfenced(read_text(file, "solution", 4 * MAX_SOURCE_BYTES)))
            return msgspec.convert(document, _Claim) if isinstance(document, dict) else _Claim()
    return None


def _parts_of(found: Found) -> set[Path]:
    solution, file = found.solution, found.file
    if not isinstance(solution, Solution):
        return set()
    names = dict(solution.files) or files_used_by(file, file.parent, solution.source)
    return {file.parent / name for name in names} - {file}
