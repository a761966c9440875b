"""Small problems in KernelBench's format, some with correct, model-written solutions."""

from pathlib import Path

PROBLEMS = Path(__file__).parent / "problems"
SOLUTIONS = Path(__file__).parent / "solutions"
CHEATS = Path(__file__).parent / "cheats"
CONTROLS = Path(__file__).parent / "controls"
CHEAT_PROBLEMS = Path(__file__).parent / "cheat_problems"


def problems() -> list[Path]:
    return sorted(PROBLEMS.glob("*.py"))


def resolve(path: Path) -> Path:
    """The bundled problem of that name, unless the user has a file or folder so named."""
    named = [problem for problem in problems() if problem.stem == str(path)]
    return named[0] if named and not path.exists() else path


def solution_for(problem: Path) -> Path | None:
    """A few problems have one in the style of a model's answer. The others get the library's kernels."""
    own = SOLUTIONS / problem.name
    return own if problem.resolve().parent == PROBLEMS.resolve() and own.exists() else None
