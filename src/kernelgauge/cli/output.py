"""Printing. A user's text stays text: no markup is read in it, and no control code reaches the terminal."""

import contextlib
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

import msgspec
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from kernelgauge.base.files import clean

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PIPED_WIDTH = 120
_LONGEST_SILENCE_S = 60


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _PIPED_WIDTH
    return Console(file=stream, width=width, markup=False, highlight=False, emoji=False)


def plain(text: object, style: str = "") -> Text:
    return Text(_CONTROL.sub("?", str(text)), style)


def printable(path: Path) -> str:
    return clean(str(path))


def say(text: object = "", style: str = "") -> None:
    console().print(plain(text, style), soft_wrap=True)


def aside(text: object, style: str = "") -> None:
    """On stderr, in one write, since threads share the stream."""
    console(stderr=True).print(plain(text, style), soft_wrap=True)


def warn(text: str) -> None:
    aside(f"Warning: {text}", "bold red")


@contextlib.contextmanager
def waiting(text: str) -> Iterator[None]:
    """A spinner on a terminal, for work that has no steps to count."""
    with console(stderr=True).status(text) if sys.stderr.isatty() else reminding(text):
        yield


def reminding(text: str) -> "Log":
    """A line every minute, since one check can take a quarter of an hour."""
    return Log(lambda: [text])


class Log:
    """Lines on stderr, each with the seconds so far. While it is entered, `status` breaks a minute's silence."""

    def __init__(self, status: Callable[[], list[str]]) -> None:
        self._status = status
        self._started = self._written = time.monotonic()
        self._ended = threading.Event()
        self._reminder = threading.Thread(target=self._break_silences, daemon=True)

    def __enter__(self) -> None:
        self._reminder.start()

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._reminder.join()

    @property
    def silence_s(self) -> float:
        return time.monotonic() - self._written

    def stamped(self, line: str) -> str:
        """For a line that is about to be written."""
        self._written = time.monotonic()
        return f"{self._written - self._started:4.0f} s  {line}"

    def _break_silences(self) -> None:
        while not self._ended.wait(_LONGEST_SILENCE_S - self.silence_s):
            if self.silence_s >= _LONGEST_SILENCE_S:
                for line in self._status():
                    aside(self.stamped(line))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def print_json(document: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(document) + b"\n")
    sys.stdout.flush()


def print_rows(rows: Sequence[Mapping[str, object]]) -> None:
    _print_table(list(rows[0]), (row.values() for row in rows), "left")


def print_figures(headers: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """After a blank line. The first column names each row."""
    say()
    _print_table(headers, rows, "right")


def _print_table(headers: Sequence[str], rows: Iterable[Iterable[object]], justify: Literal["left", "right"]) -> None:
    columns = (Column(plain(each), overflow="fold", justify=justify if i else "left") for i, each in enumerate(headers))
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows:
        table.add_row(*map(plain, row))
    console().print(table)
