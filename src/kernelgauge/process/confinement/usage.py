"""Watch from outside how many processes a worker starts, and how much it writes.

No limit of the system's would do: root is exempt from RLIMIT_NPROC, and a container can make no cgroup or mount.
"""

import contextlib
import functools
import itertools
import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from kernelgauge.base.signals import signal_group
from kernelgauge.process.machine import usable_cores

MOST_TASKS = 256 + 8 * usable_cores()  # an autotuner may run a compiler on every core
MOST_BYTES, MOST_FILES = 2 * 2**30, 50_000
_LOOK_EVERY_S = 0.05
_DISK_EVERY, _DISK_SHARE = 4, 0.1  # of the looks; of the time, for a folder of many files


class Watch:
    """While it is entered, it kills a process group that passes a limit, and `excess` then says which."""

    def __init__(self, group: int, scratch: Path) -> None:
        self._group, self._scratch = group, scratch
        self.excess: str | None = None
        self.is_half_full = False

    def __enter__(self) -> None:
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._thread.join()

    def _watch(self) -> None:
        disk_due = 0.0
        for look in itertools.count(1):
            if self._over.wait(_LOOK_EVERY_S):
                break
            self.excess = self._too_many_tasks()
            if not self.excess and look % _DISK_EVERY == 0 and (began := time.monotonic()) > disk_due:
                self.excess = self._too_much_written()
                disk_due = began + (time.monotonic() - began) / _DISK_SHARE
            if self.excess:
                signal_group(self._group)
                break

    def _members(self) -> list[str]:
        return _groups_at(int(time.monotonic() / _LOOK_EVERY_S)).get(self._group, [])

    def _too_many_tasks(self) -> str | None:
        counts = itertools.accumulate(len(_listed(f"/proc/{each}/task")) for each in self._members())
        return (
            f"it started over {MOST_TASKS} processes and threads" if any(each > MOST_TASKS for each in counts) else None
        )

    def _too_much_written(self) -> str | None:
        sizes: dict[int, int] = {}
        try:
            for count, facts in enumerate(itertools.chain(_files_under(str(self._scratch)), self._deleted_but_open())):
                sizes[facts.st_ino] = facts.st_blocks * 512
                if count >= MOST_FILES:
                    return f"it made over {MOST_FILES:,} files"
                if count % 256 == 255 and (excess := self._too_many_tasks()):  # which can't wait for a long walk
                    return excess
        except OSError:
            return "it made a folder that can't be read, to see how much it has written"
        self.is_half_full = len(sizes) > MOST_FILES / 2 or sum(sizes.values()) > MOST_BYTES / 2
        return f"it wrote over {MOST_BYTES / 2**30:g} GiB of files" if sum(sizes.values()) > MOST_BYTES else None

    def _deleted_but_open(self) -> Iterator[os.stat_result]:
        for each in self._members():
            for link in (f"/proc/{each}/fd/{number}" for number in _listed(f"/proc/{each}/fd")):
                with contextlib.suppress(OSError):
                    if (target := os.readlink(link)).endswith(" (deleted)") and self._scratch.parent.name in target:
                        yield os.stat(link)


@functools.lru_cache(1)
def _groups_at(moment: int) -> dict[int, list[str]]:
    """The processes of each. All the watches share one look, or a dozen would keep the interpreter busy."""
    groups = defaultdict(list)
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            groups[os.getpgid(int(name))].append(name)
    return groups


def _listed(folder: str) -> list[str]:
    with contextlib.suppress(OSError):
        return os.listdir(folder)
    return []


def _files_under(root: str) -> Iterator[os.stat_result]:
    pending = [root]
    while pending:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(pending.pop()) as entries:
            for each in entries:
                with contextlib.suppress(FileNotFoundError):
                    pending += [each.path] * each.is_dir(follow_symlinks=False)
                    yield each.stat(follow_symlinks=False)
