"""The files with kernels, among those that a user names."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kernelgauge.base.errors import InputError
from kernelgauge.base.files import MAX_SOURCE_BYTES, clean, read_text
from kernelgauge.mutate.triton.mutations import has_mutable_code

_SUFFIXES = (".py", ".cu", ".cuh", ".h", ".hpp", ".hip")
_DEVICE_CODE = re.compile(r"\b__(global|device)__\b")
_NAMED_SOURCE = re.compile(r"""["'/]([\w.-]+\.(?:cu|cuh|hip))["']""")
_MOST_FILES = 20_000  # that are looked at. PyTorch has fewer.


@dataclass(frozen=True)
class SourceFile:
    name: str  # as from the current folder
    path: Path
    text: str
    has_triton: bool
    has_cuda: bool


def find_sources(paths: list[Path]) -> list[SourceFile]:
    """A Python file that builds `.cu` files by name brings them along."""
    found: dict[Path, SourceFile] = {}
    for named in paths:
        pending = list(_files_in(named)) if named.is_dir() else [named]
        while pending:
            if (path := pending.pop()).resolve() in found:
                continue
            text = read_text(path, "source")
            is_python = path.suffix == ".py"
            found[path.resolve()] = SourceFile(
                clean(os.path.relpath(path)),
                path.resolve(),
                text,
                is_python and "triton" in text and _has_triton(text, path, is_named=path == named),
                bool(_DEVICE_CODE.search(text)),
            )
            if path == named and is_python and (built := set(_NAMED_SOURCE.findall(text))):
                pending += [each for each in _files_in(path.parent) if each.name in built]
    if not (sources := [each for each in found.values() if each.has_triton or each.has_cuda]):
        raise InputError(
            f"There is no Triton or CUDA kernel in {', '.join(map(str, paths))}. "
            "Name the files that hold the kernels, and put pytest's arguments after `--`."
        )
    return sorted(sources, key=lambda each: each.name)


def _files_in(folder: Path) -> Iterator[Path]:
    count = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = [e for e in folders if not e.startswith(".") and not Path(parent, e, "pyvenv.cfg").exists()]
        for path in (Path(parent, name) for name in names if name.endswith(_SUFFIXES) and not name.startswith(".")):
            if (count := count + 1) > _MOST_FILES:
                raise InputError(f"{folder} holds over {_MOST_FILES:,} source files. Name the folder of the kernels.")
            if path.is_file() and path.stat().st_size <= MAX_SOURCE_BYTES:
                yield path


def _has_triton(text: str, path: Path, *, is_named: bool) -> bool:
    try:
        return has_mutable_code(text)
    except SyntaxError as error:
        if is_named:
            raise InputError(f"The source {path} is not Python: {error.msg}, at line {error.lineno}.") from None
        return False
