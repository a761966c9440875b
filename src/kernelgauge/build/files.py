"""Sources that lie in files, as one text. A build then depends on what they hold, and not on where they are."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from kernelgauge.base.errors import UnsupportedError
from kernelgauge.build import includes, syntax
from kernelgauge.build.device_part import defined_names
from kernelgauge.build.unit import Unit

_LARGEST_BYTES = 4 * 2**20
_PLACE = "// kernelgauge: line {} of {}\n"
_PLACE_LINE = re.compile(r"// kernelgauge: line (\d+) of (.*)")
_NEXT_UNIT = "// kernelgauge: another translation unit\n"
_OWN_NAME = re.compile(rb"(\.|->)?\b([A-Za-z_]\w*)")
_ONCE = re.compile(rb"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)
_GUARD = re.compile(rb"\s*#\s*ifndef\s+(\w+)\s*#\s*define\s+\1\b")


class Flattener:
    """Makes one text, in which each of the solution's own headers stands where it was included."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self._folders = [folder for folder in folders if folder != Path("/usr/include")]
        # With their names. They are in for good: they have a guard, and no #if stood around the include.
        self._included: dict[Path, set[str]] = {}
        self._from_earlier_units: dict[Path, set[str]] = {}
        self._unit_macros: set[str] = set()
        self._open: list[Path] = []
        self._numbers: dict[Path, int] = {}
        self._bytes = 0

    def text(self, source: str) -> str:
        return self._flatten(source.encode(errors="replace"), None, conditional=False)

    def files(self, paths: Sequence[Path]) -> str:
        """Each was a translation unit. So its macros end with it, and a name that an earlier one defined is changed."""
        parts: list[str] = []
        defined: set[str] = set()
        for number, path in enumerate(paths):
            source = self._read(path)
            own, code = defined_names(Unit(source.decode(errors="replace"))), syntax.code_only(source)
            clashes = [each for each in _OWN_NAME.finditer(code) if not each[1] and each[2].decode() in own & defined]
            source = syntax.apply(source, [syntax.insert(each.end(), f"_{number}") for each in clashes])
            macros = syntax.macros_in(code)
            self._unit_macros |= set(macros)
            self._from_earlier_units = dict(self._included)
            ending = "".join(f"#undef {name}\n" for name in macros if number < len(paths) - 1)
            parts.append(self._file(path, source, conditional=False) + ending)
            defined |= own
        return _NEXT_UNIT.join(parts)

    def _read(self, path: Path) -> bytes:
        self._bytes += path.stat().st_size
        if self._bytes > _LARGEST_BYTES:
            raise UnsupportedError(f"the fast build takes up to {_LARGEST_BYTES // 2**20} MiB of sources and headers")
        return path.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")

    def _file(self, path: Path, source: bytes, *, conditional: bool) -> str:
        self._open.append(path)
        text = self._flatten(source, path, conditional=conditional)
        self._open.pop()
        return f"{_PLACE.format(1, path.name)}{text}\n"

    def _flatten(self, source: bytes, path: Path | None, *, conditional: bool) -> str:
        code, edits = syntax.code_only(source), []
        for found in includes.directives(source):
            header = found[1].decode(errors="replace")
            if (usual := includes.usual_spelling(header)) != header:
                edits.append(syntax.Edit(*found.span(1), usual))
            elif file := self._find(header, path if found[0].endswith(b'"') else None):
                inside = syntax.open_conditions(code, found.start()) > bool(path and _GUARD.match(code))
                back = _PLACE.format(source.count(b"\n", 0, found.end()) + 1, path.name if path else "")
                edits.append(syntax.Edit(*found.span(), self._header(file, conditional=conditional or inside) + back))
        return syntax.apply(source, edits).decode(errors="replace")

    def _find(self, header: str, beside: Path | None) -> Path | None:
        if includes.is_a_librarys(header) and not (beside and _is_file(beside.parent / header)):
            return None
        folders = [*([beside.parent] if beside else []), *self._folders, Path("/nonexistent")]
        return next(((folder / header).resolve() for folder in folders if _is_file(folder / header)), None)

    def _header(self, path: Path, *, conditional: bool) -> str:
        if differing := self._from_earlier_units.get(path, set()) & self._unit_macros:
            raise UnsupportedError(f"the fast build reads {path.name} once, and {min(differing)} differs between files")
        if path in self._included or path in self._open:
            return ""
        source = self._read(path)
        has_pragma = bool(_ONCE.search(code := syntax.code_only(source)))
        if (has_pragma or _GUARD.match(code)) and not conditional:
            self._included[path] = syntax.names_in(code)
        text = self._file(path, _ONCE.sub(b"", source), conditional=conditional)
        guard = f"KG_ONCE_{self._numbers.setdefault(path, len(self._numbers))}"
        return f"#ifndef {guard}\n#define {guard}\n{text}#endif\n" if has_pragma else text


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False


def joins_several_units(source: str) -> bool:
    return _NEXT_UNIT in source


def origin(source: str, line: int) -> str | None:
    """Where a line of a flattened text came from, such as `kernel.cu:12`. None if not from a file."""
    for distance, text in enumerate(reversed(source.split("\n")[: line - 1])):
        if found := _PLACE_LINE.fullmatch(text):
            return f"{found[2]}:{int(found[1]) + distance}" if found[2] else None
    return None
