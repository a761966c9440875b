"""A folder of GPU MODE's: `task.yml`, and the files that it lists."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from kernelgauge.base import documents
from kernelgauge.base.errors import InputError
from kernelgauge.base.files import read_text, unfenced
from kernelgauge.formats.readers.listing import as_facts, listed, require_some
from kernelgauge.task.task import Task
from kernelgauge.task.unpacking import require_inside

_SUBMISSION, _REFERENCE = "@SUBMISSION@", "reference.py"


class _File(Struct):
    name: str
    source: str


class _Task(Struct):
    files: list[_File]
    lang: str = "py"
    description: str = ""
    multi_gpu: bool = False
    tests: list[dict[str, Any]] | None = None
    benchmarks: list[dict[str, Any]] | None = None


def read(file: Path, within: Path | None = None) -> Task:
    """No file outside `within` is read."""
    what, folder = f"The task {file}", file.absolute().parent
    task = documents.parse_foreign(read_text(file, "task"), msgspec.yaml.decode, _Task, what)
    tests, benchmarks = task.tests or [], task.benchmarks or []
    cases = [*tests, *benchmarks]
    if task.multi_gpu or any(each.get("world_size", 1) != 1 for each in cases):
        raise InputError(f"{what} is for several GPUs at once, and kernelgauge checks kernels on one.")
    if task.lang != "py":
        raise InputError(f"{what} has `lang` {task.lang!r}. Only `py` is read: its kernels may still be CUDA.")
    require_some(cases, f"{what}, in `tests` and `benchmarks`,")
    files = {}
    for each in (each for each in task.files if each.source != _SUBMISSION):
        if within and not (folder / each.source).resolve().is_relative_to(within.resolve()):
            raise InputError(f"{what} lists {each.source!r:.80}, which is not among the files given.")
        files[require_inside(each.name)] = unfenced(read_text(folder / each.source, f"file, listed in {file},"))
    if _REFERENCE not in files:
        raise InputError(f"{what} lists no {_REFERENCE} among its `files`. Add it.")
    workloads = [listed(each, cases, timed=not benchmarks) for each in tests if each not in benchmarks]
    return Task(
        f"{folder.parent.name}/{folder.name}".encode(errors="replace").decode(),
        files[_REFERENCE],
        format="gpu-mode",
        path=_REFERENCE,
        getter="generate_input",
        range="own",
        workloads=(*workloads, *(listed(each, cases) for each in benchmarks)),
        facts=as_facts({"description": task.description}),
        files=tuple(files.items()),
    )
