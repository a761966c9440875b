"""A run as one small, read-only file: lines of JSON, compressed with xz.

The first line says what it is, and the second holds the setting and the subjects. Each subject then has a line.
"""

import contextlib
import lzma
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct

from kernelgauge.base.errors import InputError, refuse_newer
from kernelgauge.base.files import write_bytes
from kernelgauge.run.records import Attempts, Audited, Matrix, Mutant, Run, Setting, Stream
from kernelgauge.run.sources import withhold
from kernelgauge.run.spreading import each_problem
from kernelgauge.trials.trial import Baseline

FORMAT_VERSION = 1
SHIPPED = Path(__file__).with_name("shipped")  # @NAME is NAME.kgrun here
SUFFIX = ".kgrun"
SHIPPED_NAMES = ("@kernelbench", "@networks", "@frontier")
_XZ_MAGIC = b"\xfd7zXZ\0"
_LONGEST_LINE_BYTES = 2**29  # the most mutants that a problem may have take a fifth of this


class _Label(Struct):
    kernelgauge_packed_run: int  # its format


class _Head(Struct):
    setting: Setting
    subjects: list[Audited]


class _Body(Struct):
    baselines: dict[int, Baseline]
    mutants: list[Mutant]
    cells: dict[str, dict[int, Attempts]]


def find_packed(path: Path) -> Path | None:
    """The packed file that a path or an @name stands for. None if it is no such thing."""
    if str(path).startswith("@") and not path.exists() and len(path.parts) == 1:
        if (file := SHIPPED / f"{str(path)[1:]}{SUFFIX}").is_file():
            return file
        if str(path) in SHIPPED_NAMES:
            raise InputError(f"This copy of kernelgauge ships no run {path}. Name a folder that `audit` wrote.")
        raise InputError(f"There is no shipped run {path}. Name {', '.join(SHIPPED_NAMES)}, a folder or a file.")
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as opened:
                return path if opened.read(len(_XZ_MAGIC)) == _XZ_MAGIC or path.suffix == SUFFIX else None
    return None


def write_packed(path: Path, run: Run | Stream, shorten: Callable[[Matrix], Matrix]) -> None:
    """With nobody else's source. The same run always gives the same bytes."""

    def packed(whole: Matrix) -> tuple[bytes, bytes]:
        matrix = withhold(shorten(whole))
        return _line(matrix.audited), lzma.compress(_line(_Body(matrix.baselines, matrix.mutants, matrix.cells)))

    parts = each_problem(run, packed)
    head = _Head(run.setting, [msgspec.json.decode(subject, type=Audited) for subject, _ in parts])
    # xz streams in a row read as one.
    streams = [lzma.compress(_line(_Label(FORMAT_VERSION)) + _line(head)), *(body for _, body in parts)]
    write_bytes(path, b"".join(streams))


def stream_packed(path: Path, prefixes: tuple[str, ...] = ("",)) -> Stream:
    """The problems whose names start so."""
    with _reading(path) as file:
        head, head_bytes = _head(file, path), file.tell()

    def read(names: list[str]) -> Iterator[Matrix]:
        with _reading(path) as file:
            file.seek(head_bytes)
            for audited in head.subjects:
                line = _read_line(file)
                if audited.subject.problem.name in names:
                    body = msgspec.json.decode(line, type=_Body)
                    matrix = Matrix(audited, body.baselines, body.mutants, body.cells)
                    matrix.verify()
                    yield matrix
            if file.read(1):  # this also reaches the checksum
                raise ValueError("it holds more problems than it lists")

    subjects = [each for each in head.subjects if each.subject.problem.name.startswith(prefixes)]
    return Stream(head.setting, subjects, read)


def _head(file: IO[bytes], path: Path) -> _Head:
    version = msgspec.json.decode(file.readline(1000), type=_Label).kernelgauge_packed_run
    refuse_newer(f"The packed run {path}", version, FORMAT_VERSION)
    return msgspec.json.decode(_read_line(file), type=_Head)


def _line(facts: Struct) -> bytes:
    return msgspec.json.encode(facts) + b"\n"


def _read_line(file: IO[bytes]) -> bytes:
    if not (line := file.readline(_LONGEST_LINE_BYTES)).endswith(b"\n"):
        raise ValueError("a line is cut short, or is over 512 MiB")
    return line


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[IO[bytes]]:
    try:
        with lzma.open(path) as file:
            yield file
    except (OSError, EOFError, lzma.LZMAError, msgspec.DecodeError, ValueError) as error:
        raise InputError(f"The packed run {path} can't be opened ({error}). Copy or pack it again.") from None
