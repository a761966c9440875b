"""A folder of kernelbench.com's: `problem.yaml`, `reference.py` and `shapes.py`."""

import ast
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from kernelgauge.base import documents
from kernelgauge.base.errors import InputError
from kernelgauge.base.files import read_text, unfenced
from kernelgauge.formats.readers.carrying import files_used_by
from kernelgauge.formats.readers.listing import as_facts, listed, require_some
from kernelgauge.task.constants import written_value
from kernelgauge.task.source import parse_python
from kernelgauge.task.task import Task

_ASSIGNED = re.compile(r"""\breference\.(\w+) *= *\w+\[["'](\w+)["']\]""")


class Tolerance(Struct):
    atol: float = 0
    rtol: float = 0


class _Problem(Struct):
    name: str = ""
    world_size: int = 1
    tolerance: dict[str, Any] | None = None
    forbidden: list[str] | None = None


def read(file: Path) -> Task:
    folder, what = file.parent, f"The problem {file}"
    problem = documents.parse_foreign(read_text(file, "problem"), msgspec.yaml.decode, _Problem, what)
    if problem.world_size > 1:
        raise InputError(f"{what} is for {problem.world_size} GPUs at once, and kernelgauge checks kernels on one.")
    source, shapes = unfenced(read_text(folder / "reference.py", "reference")), _shapes(folder / "shapes.py")
    names = _globals_by_key(folder, source, {key for each in shapes for key in each})
    cases = [{names[key]: value for key, value in each.items()} for each in shapes]
    tolerances = {
        dtype.removeprefix("torch."): documents.convert_foreign(
            each if isinstance(each, dict) else {"atol": each, "rtol": each}, Tolerance, f"In {file}, tolerance.{dtype}"
        )
        for dtype, each in (problem.tolerance or {}).items()
    }
    files = files_used_by(folder / "reference.py", folder, f"{source}\nimport shapes") | {"reference.py": source}
    return Task(
        problem.name or folder.absolute().name,
        source,
        format="kernelbench.com",
        path="reference.py",
        range="own",
        workloads=tuple(listed(each, cases) for each in cases),
        facts=as_facts(tolerances),
        forbidden=tuple(problem.forbidden or ()),
        files=tuple(files.items()),
    )


def _shapes(file: Path) -> list[dict[str, Any]]:
    """It is read and not run, since this process may be a server's."""
    try:
        shapes = written_value(parse_python(unfenced(read_text(file, "list of shapes")), str(file)), "SHAPES")
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{file} must set SHAPES to a list of dicts, written out, and {error}.") from None
    found = documents.convert_foreign(shapes, list[dict[str, Any]], f"SHAPES, in {file},")
    require_some(found, str(file))
    return found


def _globals_by_key(folder: Path, source: str, keys: set[str]) -> dict[str, str]:
    """As its own `check.py` assigns them, or else by their names in either case."""
    check = read_text(folder / "check.py", "check") if (folder / "check.py").is_file() else ""
    assigned = {key: name for name, key in _ASSIGNED.findall(check)}
    try:
        used = {node.id for node in ast.walk(parse_python(source, "reference.py")) if isinstance(node, ast.Name)}
    except SyntaxError as error:
        raise InputError(f"The reference {folder / 'reference.py'} is not Python: {error}.") from None
    defined = {name for name in used if re.search(rf"(?m)^(\w+, *)*{name}\b[\w, :]*=", source)}
    found = {
        key: assigned.get(key) or next((each for each in (key, key.upper(), key.lower()) if each in defined), "")
        for key in keys
    }
    if not any(found.values()):
        raise InputError(
            f"No key of the shapes in {folder} ({', '.join(sorted(keys))}) is a global of its reference.py. "
            "kernelgauge can judge only a problem that is run through Model, get_inputs() and get_init_inputs()."
        )
    return {key: name or key for key, name in found.items()}
