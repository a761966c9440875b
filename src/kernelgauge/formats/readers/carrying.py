"""The files beside a source that it uses, so that it can be checked elsewhere, and seen to have been edited."""

import os
import re
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from kernelgauge.base import cache
from kernelgauge.base.errors import InputError
from kernelgauge.base.files import read_text
from kernelgauge.task.code import Code, Files
from kernelgauge.task.importing import folders_of
from kernelgauge.task.task import Task

C = TypeVar("C", bound=Code)

MOST_FILES = 500
_SUFFIXES = (".py", ".cu", ".cuh", ".cpp", ".cc", ".cxx", ".c", ".h", ".hpp", ".inl", ".ptx")
_IMPORTED = re.compile(r"^[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.MULTILINE)
_QUOTED = re.compile(r"""["'](\w[\w./-]{0,100})["']""")


def files_used_by(file: Path, root: Path, source: str) -> dict[str, str]:
    """By their paths from `root`: what it imports or names in quotes, and so on. A package comes whole."""
    found, pending = dict[Path, str](), [(file, source)]
    while pending and len(found) <= MOST_FILES:
        path, text = pending.pop()
        for each in _named_in(text, path, root):
            if each != file and each not in found and len(found) <= MOST_FILES:
                found[each] = read_text(each, "file")
                pending.append((each, found[each]))
    return {each.relative_to(root).as_posix(): text for each, text in sorted(found.items())}


def stamped(code: C) -> C:
    used = _used_by(code)[1] if code.path else None
    return replace(code, stamp=cache.digest(msgspec.json.encode(used))) if used else code


def carried(code: C) -> C:
    """With the files that it needs, in place of a path on this machine."""
    if code.files or not code.path:
        return code
    place, used = _used_by(code)
    if len(used) > MOST_FILES:
        raise InputError(f"{code.label} uses over {MOST_FILES} files beside it. Install them as a package instead.")
    own = read_text(Path(code.path), "file") if code.module or not code.source else code.source
    return replace(code, path=place, files=(*used.items(), (place, own)))


def carried_task(task: Task) -> Task:
    code, reference = carried(task.code), task.reference
    if reference:
        reference = carried(reference) if reference.source or reference.module else replace(reference, path="")
    return replace(task, path=code.path, files=code.files, reference=reference)


def with_siblings(file: Path, source: str) -> Files:
    """As `file` itself is named among them."""
    return (*files_used_by(file, file.parent, source).items(), (file.name, source))


def _used_by(code: Code) -> tuple[str, dict[str, str]]:
    file, root = Path(code.path), Path(folders_of(code)[-1])
    place = file.relative_to(root).as_posix()
    used = files_used_by(file, root, f"{code.source}\nimport {place.partition('/')[0] * ('/' in place)}")
    return place, used | ({place: read_text(file, "module")} if code.module else {})


def _named_in(text: str, path: Path, root: Path) -> list[Path]:
    modules = [name for one, several in _IMPORTED.findall(text) for name in re.findall(r"(?<![.\w])\w+", one + several)]
    folders = dict.fromkeys([path.parent, root])
    named = [folder / name for folder in folders for name in _QUOTED.findall(text) if name.endswith(_SUFFIXES)]
    named += [folder / f"{name[:200]}.py" for folder in folders for name in modules]
    for package in (root / name[:200] for name in dict.fromkeys(modules)):
        named += [each for each in package.rglob("*") if each.suffix in _SUFFIXES] if package.is_dir() else []
    return [each for each in named if ".." not in each.parts and os.path.isfile(each)]
