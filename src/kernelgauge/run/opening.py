"""Open a run, whichever way it is stored."""

from collections.abc import Sequence
from pathlib import Path

from kernelgauge.base.errors import InputError
from kernelgauge.run.packed import find_packed, stream_packed
from kernelgauge.run.records import Stream
from kernelgauge.run.store import Unneeded, stream_folder


def open_run(path: Path, only: Sequence[str] = (), unneeded: Unneeded | None = None) -> Stream:
    """A folder, a packed file or an @name. With `only`, just the problems whose names start with one of them."""
    file, prefixes = find_packed(path), tuple(only) or ("",)
    run = stream_packed(file, prefixes) if file else stream_folder(path, unneeded, prefixes)
    for prefix in only:
        if not any(name.startswith(prefix) for name in run.names):
            example = "".join(f", such as {name}" for name in open_run(path).names[:1])
            raise InputError(f"No problem's name starts with {prefix!r}. Give --only the start of a name{example}.")
    return run
