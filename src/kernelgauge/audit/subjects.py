"""From the paths that a user gives to the problems and solutions that they mean."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from kernelgauge import bundled
from kernelgauge.base.errors import InputError
from kernelgauge.base.files import MAX_SOURCE_BYTES, unfenced
from kernelgauge.formats.lookup import Reading, find_problem, find_solution, problem_files, solutions_in
from kernelgauge.formats.readers.kernelbench import check_pair, problem_name
from kernelgauge.task.code import Solution, as_solution
from kernelgauge.task.task import Task


@dataclass(frozen=True)
class Given:
    problem: Task
    solution: str | Solution | None  # None: graft the library into it
    unreadable: InputError | None = None  # one bad file in a folder costs only itself


def find_subjects(
    paths: list[Path],
    solution: Path | None,
    warn: Callable[[str], None] = lambda _: None,
    reading: Reading | None = None,
) -> list[Given]:
    """A path is a file, a folder of them, a function, or a bundled name. With none, all the bundled ones."""
    if solution and not paths:
        raise InputError("--solution needs the problem that it solves: kernelgauge audit PROBLEM --solution FILE.")
    files = list(dict.fromkeys(file for path in paths for file in problem_files(bundled.resolve(path))))
    files = files or bundled.problems()
    if solution and len(files) > 1 and not solution.is_dir():
        if not solution.exists():
            raise InputError(f"The solution {solution} does not exist. Check the path.")
        raise InputError(
            f"{len(files)} problems were given, and one solution. Give one problem, or a folder of solutions."
        )
    subjects = []
    for file in files:
        found = _solution_for(file, solution) if solution else bundled.solution_for(file)
        if solution and not found:
            continue
        try:
            task = find_problem(file, reading)
            subjects.append(Given(task, _read_solution(found, task) if found else None))
        except InputError as error:
            if len(files) == 1 or not file.exists():
                raise
            subjects.append(Given(Task(problem_name(file), ""), None, error))
    if not subjects:
        raise InputError(
            f"{solution} holds no solution for these problems. Name each after its problem's file, "
            "or as KernelBench does (level_1_problem_23_sample_0_kernel.py)."
        )
    if unsolved := len(files) - len(subjects):
        warn(f"{solution} holds no solution for {unsolved} of the {len(files)} problems, so those are left out.")
    name, count = Counter(subject.problem.name for subject in subjects).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} of the problems are named {name}. Rename one, or audit them into separate runs.")
    return subjects


def _read_solution(path: Path, task: Task) -> str | Solution:
    found = find_solution(path, task)
    if len(source := as_solution(found).source) > MAX_SOURCE_BYTES:
        raise InputError(
            f"The solution {path} is over the limit of {MAX_SOURCE_BYTES // 2**20} MiB. Is it the right file?"
        )
    check_pair(task, source := unfenced(source))
    return source if isinstance(found, str) else replace(found, source=source)


def _solution_for(problem: Path, given: Path) -> Path | None:
    if not given.is_dir():
        return given
    if problem.suffix != ".py":
        return next(iter(solutions_in(given, problem)), None)
    names = [problem.name]
    level, number = re.fullmatch(r"level(\d+)", problem.parent.name), re.match(r"\d+(?=_)", problem.name)
    if level and number:
        names.append(f"level_{level[1]}_problem_{number[0]}_sample_0_kernel.py")
    return next((given / name for name in names if (given / name).is_file()), None)
