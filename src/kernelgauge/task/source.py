"""Problems and solutions as text. Nothing here runs them."""

import ast
import re
import warnings

from kernelgauge.base.errors import summarise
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


def stated_sizes(task: Task, at: Sizes | None = None) -> Sizes:
    """Those of the workload that `at` is of."""
    if task.workloads:
        return dict((listed := task.listed(at or {})).sizes + listed.constants)
    return find_constants(parse_python(task.source, task.name), task.getter)


def kernel_names(source: str) -> set[str]:
    """Those that a CUDA or a Triton kernel in this text could have."""
    return {found[1] or found[2] for found in _DEFINED.finditer(source)}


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
