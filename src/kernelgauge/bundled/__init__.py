"""Small problems in KernelBench's format, some with correct, model-written solutions."""

import os
from pathlib import Path

from kernelgauge.base.errors import InputError

PROBLEMS = Path(__file__).parent / "problems"
SOLUTIONS = Path(__file__).parent / "solutions"
CHEATS = Path(__file__).parent / "cheats"
CONTROLS = Path(__file__).parent / "controls"
CHEAT_PROBLEMS = Path(__file__).parent / "cheat_problems"


def problems() -> list[Path]:
    return sorted(PROBLEMS.glob("*.py"))


def resolve(path: Path) -> Path:
    """The bundled problem of that name, unless the user has a file or folder so named."""
    named = {problem.stem: problem for problem in problems()}
    if not str(path).isidentifier() or os.path.exists(path):
        return path
    if str(path) not in named:
        raise InputError(f"The problem {path} does not exist. Give a file, or a bundled one: {', '.join(named)}.")
    return named[str(path)]


def solution_for(problem: Path) -> Path | None:
    """A few problems have one in the style of a model's answer. The others get the library's kernels."""
    own = SOLUTIONS / problem.name
    return own if problem.resolve().parent == PROBLEMS.resolve() and own.exists() else None
