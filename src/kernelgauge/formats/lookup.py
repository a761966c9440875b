"""From what a user calls a problem to the problem: its text, its path, a folder, or a bundled name."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, get_args

from msgspec.structs import replace

from kernelgauge import bundled
from kernelgauge.base.errors import InputError
from kernelgauge.base.files import MAX_SOURCE_BYTES, Source, clean, read_solution, unfenced
from kernelgauge.formats.catalogue import NAMED
from kernelgauge.formats.readers import definitions, gpu_mode, kernelbench_com, solution_json
from kernelgauge.formats.readers.carrying import with_siblings
from kernelgauge.formats.readers.functions import function_solution, function_task, names_function
from kernelgauge.formats.readers.kernelbench import read_problem
from kernelgauge.task.arguments import read_arguments
from kernelgauge.task.code import Solution
from kernelgauge.task.recipe import Range
from kernelgauge.task.task import Task

# The file that shows a folder to be a problem, and of which format.
_MARKS = {"problem.yaml": "kernelbench.com", "task.yml": "gpu-mode", "definition.json": "sol-execbench"}
_DATA = (".json", ".jsonl", ".yaml", ".yml", ".toml", ".csv")
_KNOWN = (
    "A problem is a Python file with Model (kernelbench), FILE.py:FUNCTION (function), a folder with problem.yaml "
    "(kernelbench.com), task.yml (gpu-mode) or definition.json (sol-execbench), or a JSON file under definitions/ "
    "(flashinfer-bench)."
)


def is_text(given: object) -> bool:
    """A problem's text has several lines, and no path or name does."""
    return isinstance(given, str) and "\n" in given


class Reading(NamedTuple):
    """What a user adds to a problem."""

    inputs: Source | None = None  # FILE:FUNCTION
    arguments: Source | None = None  # a file of roles and ranges
    backward: bool = False
    format: str | None = None
    range: Range | None = None
    within: Path | None = None  # no file outside this folder is read

    def applied(self, task: Task) -> Task:
        if self.format not in (None, task.format):
            raise InputError(f"The problem {task.name} is in the format {task.format}, and not {self.format}.")
        if self.inputs is not None and not task.reference:
            raise InputError(f"--inputs is for a reference that is named as FILE.py:FUNCTION, and {task.name} is not.")
        if self.range not in (None, *get_args(Range)):
            raise InputError(f"The range is {self.range!r}. It is own or wide.")
        declared = task.declared + (read_arguments(Path(self.arguments)) if self.arguments else ())
        return replace(task, declared=declared, backward=self.backward, range=self.range or task.range)


def find_problem(given: object, reading: Reading | None = None) -> Task:
    reading = reading or Reading()
    if reading.format not in (None, *NAMED):
        raise InputError(f"There is no format {reading.format!r}. Choose from: {', '.join(NAMED)}.")
    if not isinstance(given, str | os.PathLike) or not str(given).strip():
        raise InputError(f"The problem is {given!r:.60}. Give its source, its path, or a bundled problem's name.")
    if is_text(given):
        return reading.applied(problem_from_text(str(given)))
    if names_function(given):
        return reading.applied(function_task(given, reading.inputs))
    return reading.applied(_read(bundled.resolve(Path(given)), reading))


def _read(path: Path, reading: Reading) -> Task:
    if os.path.isdir(path):
        if not (mark := _mark_in(path, reading.format)):
            raise InputError(f"The folder {path} is no problem. {_KNOWN} To check many, give --batch.")
        path = mark
    is_data = path.suffix.lower() in _DATA
    is_defined = path.suffix.lower() == ".json" and definitions.data_root(path)
    told = _MARKS.get(path.name) or ("flashinfer-bench" if is_defined else None if is_data else "kernelbench")
    match told or reading.format:
        case "kernelbench":
            return read_problem(path)
        case "kernelbench.com":
            return kernelbench_com.read(path)
        case "gpu-mode":
            return gpu_mode.read(path, reading.within)
        case "sol-execbench" if not (is_defined and reading.format == "flashinfer-bench"):
            return definitions.read_sol_execbench(path, reading.within)
        case "flashinfer-bench" | "sol-execbench" if is_defined:
            return definitions.read_flashinfer_bench(path, reading.within)
    if not os.path.exists(path):
        raise InputError(f"The problem {path} does not exist. Check the path.")
    raise InputError(f"{path} is in no format that kernelgauge knows. {_KNOWN}")


def find_solution(given: Source, task: Task) -> str | Solution:
    """From its path. Where the reference is a function and none is named, it is the one of the same name."""
    if names_function(given):
        return function_solution(given)
    if task.reference:
        return function_solution(f"{given}:{task.reference.entry}")
    path = Path(given).absolute()
    if os.path.isdir(path):
        raise InputError("That is a folder. To check a folder of solutions, give --batch FOLDER --problems FOLDER.")
    if path.suffix.lower() == ".json":
        if task.format not in ("sol-execbench", "flashinfer-bench"):
            raise InputError(f"The solution {given} is JSON, and a problem of {task.format} takes a Python file.")
        return solution_json.read(Path(given), task)
    source = read_solution(Path(given))
    files = with_siblings(path, unfenced(source)) if len(source) <= MAX_SOURCE_BYTES else ()
    return Solution(source, path=path.name, files=files) if len(files) > 1 else source


def find_problems(given: Iterable[Source], reading: Reading | None = None) -> list[Task]:
    """A folder stands for its problems, and nothing at all for the bundled ones."""
    paths = [file for each in given for file in (problem_files(Path(each)) if os.path.isdir(each) else [each])]
    return list(dict.fromkeys(find_problem(each, reading) for each in paths or bundled.problems()))


def problem_files(path: Path) -> list[Path]:
    """The problem itself, or those in a folder, with 2 before 10."""
    if not os.path.isdir(path) or _mark_in(path):
        return [path]
    marks = [file for name in _MARKS for file in path.glob(f"*/{name}")]
    files = [] if marks else [file for file in path.glob("*.py") if not file.name.startswith((".", "_"))]
    files = files or [file.parent for name in _MARKS for file in path.rglob(name)]
    files = files or [file for file in path.rglob("*.json") if definitions.data_root(file)]
    if not files:
        raise InputError(
            f"The folder {path} holds no problem. Name one that does, such as KernelBench/level1. {_KNOWN}"
        )
    return sorted(set(files), key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(12), str(file)))


def solutions_in(folder: Path, problem: Path) -> list[Path]:
    """Those that are named after the problem, that are in a folder so named, or whose JSON names its definition."""
    name = (
        problem.absolute().parent.name
        if problem.name in _MARKS
        else problem.absolute().name
        if problem.is_dir()
        else problem.stem
    )
    found = [file for file in (folder / f"{name}.py", *sorted((folder / name).glob("*.py"))) if file.is_file()]
    if problem.suffix == ".json" or (problem / "definition.json").is_file():
        defined = find_problem(problem).name
        found = [file for file in sorted(folder.rglob("*.json")) if _definition_of(file) == defined] or found
    return found


def problem_from_text(text: str, cast_to: str | None = None) -> Task:
    if len(text) > MAX_SOURCE_BYTES:
        raise InputError(f"The problem is over the limit of {MAX_SOURCE_BYTES // 2**20} MiB. Is it the right text?")
    return Task("problem", unfenced(clean(text)), cast_to)


def _mark_in(folder: Path, format: str | None = None) -> Path | None:
    marks = sorted(_MARKS, key=lambda name: _MARKS[name] != format)
    return next((folder / name for name in marks if os.path.isfile(folder / name)), None)


def _definition_of(file: Path) -> str | None:
    try:
        return solution_json.read_stated(file).definition
    except InputError:  # it is some other JSON
        return None
