"""What a call may do to each of its arguments, and the file in which a user says so."""

import difflib
import math
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from kernelgauge.base import documents
from kernelgauge.base.errors import InputError
from kernelgauge.base.files import read_text

FORMAT_VERSION = 1

# read: it must come back bit for bit. updated: what the call leaves in it is compared.
# destination: compared too, but its old contents are poison. scratch: the call may leave anything there.
Role = Literal["read", "updated", "destination", "scratch"]


class Argument(Struct, frozen=True):
    """One tensor in the tree of a call's arguments. Its type and its layout are those of its `Place`."""

    name: str  # such as `x`, `caches[0]` or `weights.gate`
    role: Role
    written: bool  # by the reference
    gradient: bool = False  # it is judged
    read: bool = True  # by the reference, before it writes there
    poisoned: bool = False  # what it holds at first means nothing


class Declared(Struct, frozen=True, omit_defaults=True):
    """What a user says of an argument, or of all those within it. It overrides what the reference shows."""

    name: str
    role: Role | None = None
    low: float | None = None  # no value outside these is tried
    high: float | None = None
    gradient: bool | None = None

    @property
    def is_bounded(self) -> bool:
        return (self.low, self.high) != (None, None)

    def covers(self, name: str) -> bool:
        return name == self.name or name.startswith((f"{self.name}.", f"{self.name}["))


class _Entry(Struct):
    role: Role | None = None
    range: tuple[float, float] | None = None
    gradient: bool | None = None

    def __post_init__(self) -> None:
        if self.range and not self.range[0] < self.range[1]:
            raise ValueError("Give `range` its least value and then its greatest, such as [-inf, 0]")


class _File(Struct):
    format: int
    arguments: dict[str, _Entry]


def declared_for(name: str, declared: Collection[Declared]) -> Declared:
    """The more particular name has the last word."""
    facts: dict[str, Any] = {}
    for each in sorted((each for each in declared if each.covers(name)), key=lambda each: len(each.name)):
        facts |= msgspec.to_builtins(each)
    return Declared(**{**facts, "name": name})


def require_known(declared: Collection[Declared], names: Collection[str], task_name: str) -> None:
    for unknown in (each.name for each in declared if not any(map(each.covers, names))):
        near = "".join(f" Did you mean {each}?" for each in difflib.get_close_matches(unknown, names, 1))
        raise InputError(
            f"--arguments names {unknown!r}, and {task_name} takes no such tensor.{near} It takes: {', '.join(names)}."
        )


def read_arguments(path: Path) -> tuple[Declared, ...]:
    return parse_arguments(read_text(path, "file of arguments"), f"The file of arguments {path}")


def parse_arguments(text: str, what: str) -> tuple[Declared, ...]:
    found = []
    for name, entry in documents.parse(text, _decode, _File, what, FORMAT_VERSION, "functions.md").arguments.items():
        low, high = (each if math.isfinite(each) else None for each in entry.range or (math.inf, math.inf))
        found.append(Declared(name, entry.role, low, high, entry.gradient))
    return tuple(found)


def _decode(text: str) -> dict[str, Any]:
    """A table for each argument, at the top or under `arguments`. `x = "scratch"` gives just a role."""
    tables = msgspec.toml.decode(text)
    version = tables.pop("format") if type(tables.get("format")) is int else FORMAT_VERSION
    tables = tables["arguments"] if tables.keys() == {"arguments"} and isinstance(tables["arguments"], dict) else tables
    named = {name: {"role": each} if isinstance(each, str) else each for name, each in tables.items()}
    return {"format": version, "arguments": dict(_by_dotted_name(named, ""))}


def _by_dotted_name(tables: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """TOML takes `[weights.gate]` for a table within a table."""
    for name, table in tables.items():
        inner = {key: each for key, each in table.items() if isinstance(each, dict)} if isinstance(table, dict) else {}
        if not inner or len(inner) < len(table):
            yield prefix + name, {key: table[key] for key in table if key not in inner} if inner else table
        yield from _by_dotted_name(inner, f"{prefix}{name}.")
