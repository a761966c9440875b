"""Problems and solutions as text. Nothing here runs them."""

import ast
import re
import warnings
from pathlib import Path

from kernelgauge.base.errors import InputError, summarise
from kernelgauge.base.files import read_text, unfenced
from kernelgauge.task.constants import find_constants
from kernelgauge.task.recipe import Sizes
from kernelgauge.task.task import Task

_DEFINED = re.compile(
    r"__global__(?:(?!__global__)[^;{}])*?\b(\w+)\s*\([^(){};]*(?:\([^()]*\)[^(){};]*)*\)\s*\{|\bdef\s+(\w+)"
)
_FENCE = re.compile(r"^ {0,3}(```|~~~)", re.MULTILINE)


def parse_python(source: str, filename: str) -> ast.Module:
    """Raises SyntaxError for anything that isn't Python, however it isn't."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # C++ in Python strings is full of unknown escapes
            return ast.parse(source, filename)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(summarise(error)) from None
    except SyntaxError as error:
        if _FENCE.search(source):
            error.msg = "it holds a Markdown fence among other text. Keep only the code"
        raise


def stated_sizes(task: Task) -> Sizes:
    return find_constants(parse_python(task.source, task.name))


def kernel_names(source: str) -> set[str]:
    """Those that a CUDA or a Triton kernel in this text could have."""
    return {found[1] or found[2] for found in _DEFINED.finditer(source)}


def problem_files(path: Path) -> list[Path]:
    """The file itself, or a folder's problems, with 2 before 10."""
    if not path.is_dir():
        return [path]
    files = [file for file in path.glob("*.py") if not file.name.startswith((".", "_"))]
    if not files:
        raise InputError(f"The folder {path} holds no .py file. Name the one that does, such as KernelBench/level1.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(12), file.name))


def read_problem(path: Path) -> Task:
    return Task(problem_name(path), unfenced(read_text(path, "problem")))


def problem_name(path: Path) -> str:
    # KernelBench's levels reuse numbers, and some names.
    folder = path.absolute().parent.name
    name = f"{folder}/{path.stem}" if re.fullmatch(r"level\d+", folder) else path.stem
    return name.encode(errors="replace").decode()


def check_pair(task: Task, solution: str) -> None:
    """Refuse the mistakes that show without running anything."""
    if _defines(task.source, "ModelNew") and not _defines(solution, "ModelNew") and _defines(solution, "Model"):
        raise InputError(
            f"{task.name} defines ModelNew, and the solution defines only Model: the two look swapped. "
            "Give the problem first."
        )


def locate_line(python_source: str, embedded: str, number: int) -> int | None:
    """Where a line of C++ stands in the Python file that holds it: the like line with the most like neighbours."""
    outer = [line.strip() for line in python_source.split("\n")]
    inner = [line.strip() for line in embedded.split("\n")]
    if not 0 < number <= len(inner) or not inner[number - 1]:
        return None

    def agreement(place: int) -> int:
        shift = place - (number - 1)
        near = range(max(0, number - 40, -shift), min(len(inner), number + 40, len(outer) - shift))
        return sum(inner[i] == outer[i + shift] for i in near)

    start = re.split(r"[\\{}]", inner[number - 1])[0]  # escapes and f-strings are spelled otherwise in the file
    places = [i for i, line in enumerate(outer) if start in line]
    return max(places, key=agreement) + 1 if places else None


def _defines(source: str, name: str) -> bool:
    return bool(re.search(rf"^(class\s+{name}\b|{name}\s*=)", source, re.MULTILINE))
