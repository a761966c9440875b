"""KernelBench's files, as they lie on disk."""

import re
from pathlib import Path

from kernelgauge.base.errors import InputError
from kernelgauge.base.files import read_text, unfenced
from kernelgauge.task.task import Task


def read_problem(path: Path) -> Task:
    return Task(problem_name(path), unfenced(read_text(path, "problem")))


def problem_name(path: Path) -> str:
    # KernelBench's levels reuse numbers, and some names.
    folder = path.absolute().parent.name
    name = f"{folder}/{path.stem}" if re.fullmatch(r"level\d+", folder) else path.stem
    return name.encode(errors="replace").decode()


def check_pair(task: Task, solution: str) -> None:
    """Refuse the mistakes that show without running anything."""
    if (
        task.format == "kernelbench"
        and _defines(task.source, "ModelNew")
        and not _defines(solution, "ModelNew")
        and _defines(solution, "Model")
    ):
        raise InputError(
            f"{task.name} defines ModelNew, and the solution defines only Model: the two look swapped. "
            "Give the problem first."
        )


def _defines(source: str, name: str) -> bool:
    return bool(re.search(rf"^(class\s+{name}\b|{name}\s*=)", source, re.MULTILINE))
