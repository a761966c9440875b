"""What confinement is asked, and what it reports."""

import os
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from kernelgauge.base.errors import InputError, UnsupportedError

READ_VARIABLE, REQUIRE_VARIABLE = "KERNELGAUGE_ALLOW_READ", "KERNELGAUGE_REQUIRE_CONFINEMENT"
EVERYTHING = "/"  # as a readable path, it leaves the file system as it is

_WITHOUT = {
    "reading": "read your files",
    "writing": "change your files",
    "sockets": "reach the network or Unix sockets",
    "processes": "reach your other processes",
    "limits": "start processes without limit",
}


class Access(Struct, frozen=True):
    """What the user says of confinement."""

    allow_read: tuple[str, ...] = ()
    required: bool = False

    def __or__(self, other: "Access") -> "Access":
        return Access((*self.allow_read, *other.allow_read), self.required or other.required)


USUAL_ACCESS = Access()


def make_access(allow_read: Iterable[str | os.PathLike[str]] | None, required: bool) -> Access:
    given = [allow_read] if isinstance(allow_read, str | os.PathLike) else list(allow_read or ())
    for each in given:
        if not os.path.exists(os.path.expanduser(each)):
            raise InputError(f"{os.fspath(each)!r} can't be allowed for reading: it does not exist. Check the path.")
    paths = [os.path.abspath(os.path.expanduser(each)) for each in given]
    if EVERYTHING in paths:  # the user means files, and wants the rest of confinement
        paths = [f"/{name}" for name in os.listdir("/") if name not in ("dev", "proc")]
    return Access(tuple(paths), required)


def access_in_environment() -> Access:
    """For front ends that have no flags, and for the nodes of a cluster."""
    paths = filter(None, os.environ.get(READ_VARIABLE, "").split(os.pathsep))
    return make_access(paths, os.environ.get(REQUIRE_VARIABLE, "") not in ("", "0"))


class Allowance(Struct, frozen=True):
    """All that one worker may touch. Each path stands for what is under it too."""

    folder: str  # its own. It may write in `scratch` there, and read `given`.
    readable: tuple[str, ...] = ()
    listable: tuple[str, ...] = ()  # for Python to find a module in a folder of which only some files are readable
    writable: tuple[str, ...] = ()

    @property
    def scratch(self) -> Path:
        return Path(self.folder, "scratch")

    @property
    def given(self) -> Path:
        return Path(self.folder, "given")

    @property
    def all_readable(self) -> list[str]:
        return [*self.readable, str(self.given)]

    @property
    def all_writable(self) -> list[str]:
        return [*self.writable, str(self.scratch)]


class Confinement(Struct):
    """Each is true only if the worker tried it, and was stopped."""

    reading: bool = False
    writing: bool = False
    sockets: bool = False
    processes: bool = False
    limits: bool = False  # it can't leave its process group, which is counted, and is killed as one
    mechanisms: list[str] = []  # those that the system accepted

    @property
    def warnings(self) -> list[str]:
        *others, last = [words for name, words in _WITHOUT.items() if not getattr(self, name)] or [""]
        if not last:
            return []
        return [
            f"NOT CONFINED: a solution can {', '.join(others)}{' and ' * bool(others)}{last}. "
            "That takes seccomp, with Landlock or user namespaces, and what works here is "
            f"{', '.join(self.mechanisms) or 'none of them'}. Run untrusted solutions on a machine of their own."
        ]

    def require(self) -> None:
        for warning in self.warnings:
            raise UnsupportedError(f"Confinement is required, so nothing was run. {warning}")
