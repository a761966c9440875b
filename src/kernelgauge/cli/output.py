"""Printing. A user's text stays text: no markup is read in it, and no control code reaches the terminal."""

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PIPED_WIDTH = 120


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _PIPED_WIDTH
    return Console(file=stream, width=width, markup=False, highlight=False, emoji=False)


def plain(text: object, style: str = "") -> Text:
    return Text(_CONTROL.sub("?", str(text)), style)


def printable(path: Path) -> str:
    return str(path).encode(errors="replace").decode()


def say(text: object = "", style: str = "") -> None:
    console().print(plain(text, style), soft_wrap=True)


def print_json(document: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(document) + b"\n")
    sys.stdout.flush()


def table(*headers: str) -> Table:
    return Table(
        *(Column(plain(each), overflow="fold") for each in headers),
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        show_edge=False,
    )


def print_rows(rows: Sequence[Mapping[str, object]]) -> None:
    listing = table(*rows[0])
    for row in rows:
        listing.add_row(*map(plain, row.values()))
    console().print(listing)
