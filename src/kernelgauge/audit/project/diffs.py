"""The lines that a unified diff changes, as `git diff` and `diff -u` write it."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from kernelgauge.audit.project.sources import SourceFile
from kernelgauge.base.errors import InputError
from kernelgauge.base.files import read_text

_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LARGEST_BYTES = 64 * 2**20


def changed_lines(diff: Path, sources: list[SourceFile]) -> dict[str, set[int]]:
    """By each source's name. The lines on both sides of a removal count."""
    text = _COLOUR.sub("", read_text(diff, "diff", _LARGEST_BYTES))
    if text.strip() and not re.search(r"^(\+\+\+ |diff |Binary files |Only in )", text, re.MULTILINE):
        raise InputError(f"{diff} is not a unified diff. Write one with: git diff main > {diff.name}")
    by_path, changed = {each.path: each for each in sources}, {each.name: set[int]() for each in sources}
    lines_of = {each.name: each.text.split("\n") for each in sources}
    for path, number, added in changes_in(text):
        if source := by_path.get(path):
            if added is not None and [e.strip() for e in lines_of[source.name][number - 1 : number]] != [added.strip()]:
                raise InputError(f"Line {number} of {source.name} is not as {diff} leaves it. Write the diff again.")
            changed[source.name] |= {number} if added is not None else {number - 1, number}
    return changed


def changes_in(diff: str) -> Iterator[tuple[Path, int, str | None]]:
    """Each added line, with its number in the new file; and None at the line after a removal that nothing replaces."""
    path, number, old_left, new_left, removed = Path(), 0, 0, 0, False
    for line in diff.split("\n"):
        in_hunk, mark = old_left > 0 or new_left > 0, line[:1]
        if mark == "\\":  # no newline at the end of the file
            continue
        if removed and not (in_hunk and mark in ("+", "-")):
            yield path, number, None
        removed = in_hunk and mark == "-"
        if in_hunk:
            if mark == "+":
                yield path, number, line[1:].lstrip("\ufeff")
            old_left, new_left, number = old_left - (mark != "+"), new_left - (mark != "-"), number + (mark != "-")
        elif line.startswith("+++ "):
            path = _located(line[4:])
        elif hunk := _HUNK.match(line):
            old_left, number, new_left = (int(each or 1) for each in hunk.groups())
            number += not new_left  # an empty range is named by the line before it
    if removed:
        yield path, number, None


def _located(label: str) -> Path:
    """Git's paths start at its root, which may be above the current folder, and after a prefix such as `b/`."""
    name = label.partition("\t")[0].strip().replace("\0", "")
    if name.startswith('"'):
        name = (
            codecs.decode(name.strip('"').encode(), "unicode_escape", "replace")
            .encode("latin-1", "replace")
            .decode(errors="replace")
        )
    for folder in (Path.cwd(), *Path.cwd().parents):
        for relative in (name.partition("/")[2], name):
            if relative and _is_file(folder / relative):
                return (folder / relative).resolve()
    return Path()


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except (OSError, ValueError):
        return False
