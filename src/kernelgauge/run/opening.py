"""Open a run, whichever way it is stored."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernelgauge.base.errors import InputError
from kernelgauge.run.packed import find_packed, stream_packed
from kernelgauge.run.records import Matrix, Stream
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


def joined(runs: list[Stream]) -> Stream:
    """Runs of different problems, read as one."""
    if len(devices := {each.setting.device for each in runs}) > 1:
        raise InputError(f"These runs are of {' and '.join(sorted(devices))}. Results of two devices are never pooled.")
    if len({bool(each.tested) for run in runs for each in run.subjects}) > 1:
        raise InputError("Only some of these runs are audits of a project's tests. Keep those apart.")
    for name, count in Counter(name for run in runs for name in run.names).most_common(1):
        if count > 1:
            raise InputError(f"{count} of these runs hold {name}. Leave one out, or `merge` their folders first.")

    def read(names: list[str]) -> Iterator[Matrix]:
        for run in runs:
            yield from run.read([name for name in run.names if name in names])

    return Stream(runs[0].setting, [each for run in runs for each in run.subjects], read)
