"""The user's files: text is read as people save it, and written whole or not at all, by one process at a time."""

import contextlib
import fcntl
import os
import re
import uuid
from collections.abc import Iterator
from pathlib import Path

from kernelgauge.base.errors import InputError

Source = str | os.PathLike[str]  # a file's text, or its path

# The largest public solution that we know of is under 200 kB.
MAX_SOURCE_BYTES = 2 * 2**20

_DECLARED_ENCODING = re.compile(rb"\A(?:[ \t]*(?:#.*)?\r?\n)??[ \t]*#.*?coding[:=][ \t]*([-\w.]+)")  # PEP 263
_OPENING_FENCE = re.compile(r"\s*(`{3,9}|~{3,9})[^`\n]*\n")


def decode(data: bytes) -> str:
    """Text with Unix line ends, from any Unicode form, a declared encoding or Windows' legacy one."""
    from bs4.dammit import UnicodeDammit

    if not data:  # which it would warn of
        return ""
    declared = [each.decode() for each in _DECLARED_ENCODING.findall(data)]
    text = UnicodeDammit(data, user_encodings=[*declared, "utf-8", "cp1252", "latin-1"]).unicode_markup or ""
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def clean(text: str) -> str:
    """With Unix line ends, and without a byte-order mark or the lone surrogates that no file can hold."""
    return text.lstrip("\ufeff").replace("\r\n", "\n").encode(errors="replace").decode()


def unfenced(text: str) -> str:
    """A model's reply, or a pasted example, is often saved with its Markdown fence. Lines keep their numbers."""
    opening = _OPENING_FENCE.match(text)
    if not opening:
        return text
    inside = text[opening.end() :]
    if (trimmed := inside.rstrip()).endswith(opening[1]):  # one that a token limit cut short has no end
        inside = trimmed.rstrip(opening[1][0])
    return "\n" * opening[0].count("\n") + inside


def read_text(path: Path, role: str, limit_bytes: int = MAX_SOURCE_BYTES) -> str:
    """The text of a file that the user named. `role` says what it is, for messages."""
    data = _read(path, role, limit_bytes)
    if len(data) > limit_bytes:
        raise InputError(f"The {role} {path} is over the limit of {limit_bytes // 2**20} MiB. Is it the right file?")
    return decode(data)


def read_solution(path: Path) -> str:
    """For `check`, where one that is too long is a verdict and no error: it comes back still too long."""
    data = _read(path, "solution", MAX_SOURCE_BYTES)
    return data.decode("latin-1") if len(data) > MAX_SOURCE_BYTES else decode(data)


def _read(path: Path, role: str, limit_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(limit_bytes + 1)
    except FileNotFoundError:
        raise InputError(f"The {role} {path} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"The {role} {path} is a folder. Name a file.") from None
    except OSError as error:
        raise InputError(f"The {role} {path} can't be read: {error.strerror}.") from None


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: Path, data: bytes) -> None:
    """A kill or a full disk leaves the old file, or none; never half of the new one."""
    partial = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
            path.write_bytes(data)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(data)
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} can't be written: {error.strerror}. Choose another path.") from None


@contextlib.contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Makes the folder, and keeps other processes from holding it."""
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            held = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, held)
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another command is using {folder}. Wait for it, or choose another folder.") from None
        except OSError as error:
            raise InputError(f"The folder {folder} can't be used: {error.strerror}. Choose another.") from None
        if not os.access(folder, os.W_OK):
            raise InputError(f"The folder {folder} can't be written. Choose another.")
        yield
