"""Namespaces: no network, no other process, and a file system that holds only what is allowed.

Docker refuses them. Under gVisor they are all that there is, since it has no Landlock.
"""

import contextlib
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from kernelgauge.process.confinement import libc
from kernelgauge.process.confinement.terms import EVERYTHING, Allowance

_NEW_MOUNTS, _NEW_IPC, _NEW_USER, _NEW_PIDS, _NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
_READ_ONLY, _HARMLESS, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1, 0xE, 0x20, 0x1000, 0x4000, 0x40000
# Root may write to these without any privilege.
_KERNELS_SETTINGS = ("sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi")
_LINKS_IN_DEV = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}
_MOST_LINKS = 40


def enter(allowance: Allowance, devices: Sequence[str]) -> bool:
    """Returns in a new process, inside the namespaces. The caller's stays behind, and ends as that one does.

    True only if it has a root of its own there. Ubuntu 24.04 grants the namespaces, and refuses every mount.
    """
    user, group, has_own_root = os.getuid(), os.getgid(), False
    try:
        libc.call("unshare", _NEW_USER | _NEW_PIDS | _NEW_NETWORK | _NEW_MOUNTS | _NEW_IPC)
    except OSError:
        return False
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        with contextlib.suppress(OSError):
            Path("/proc/self", name).write_text(text)
    _fork_and_wait()  # the child is the namespace's first process: when it ends, the kernel kills the rest
    try:
        _mount(None, "/", None, _PRIVATE | _RECURSIVE)
        _mount("proc", "/proc", "proc", _HARMLESS)
        if EVERYTHING not in allowance.readable:
            _show_only(allowance, devices)
            has_own_root = True
    except OSError as error:
        print(f"Confinement goes on without a root of its own: {error}", file=sys.stderr)  # with KERNELGAUGE_DEBUG
    _fork_and_wait()  # a first process ignores most signals, so the solution runs in a second
    return has_own_root


def _fork_and_wait() -> None:
    child = os.fork()
    if not child:
        return libc.die_with_parent()
    os.closerange(3, 2**16)
    while (ended := os.wait())[0] != child:  # orphans come to the first process
        pass
    status = os.waitstatus_to_exitcode(ended[1])
    os._exit(status if status >= 0 else 128 - status)


def _show_only(allowance: Allowance, devices: Sequence[str]) -> None:
    """Change to a root that holds each allowed path where it was. Raises OSError with the root as it was."""
    root = Path(os.path.realpath(allowance.folder), "root")
    root.mkdir(exist_ok=True)
    _mount("tmpfs", root, "tmpfs", _HARMLESS, "mode=755")
    view = _View(str(root))
    (root / "dev/shm").mkdir(parents=True)
    _mount("tmpfs", root / "dev/shm", "tmpfs", _HARMLESS & ~0x8, "size=1g")
    for name, place in _LINKS_IN_DEV.items():
        (root / "dev" / name).symlink_to(f"/proc/self/fd{place}")
    (root / "proc").mkdir()
    _mount("proc", root / "proc", "proc", _HARMLESS)
    for each in filter(Path.exists, (root / "proc" / name for name in _KERNELS_SETTINGS)):
        _mount(str(each), each, None, _BIND | _RECURSIVE)
    for path in allowance.listable:
        os.makedirs(view.place_of(path), exist_ok=True)
    view.bind(allowance.all_readable)
    for place in _mounted_under(str(root)):
        if place not in (f"{root}/proc", f"{root}/dev/shm"):
            _make_read_only(place)
    view.bind([*devices, *allowance.all_writable])
    _make_read_only(str(root))
    os.chroot(root)
    os.chdir("/")


class _View:
    def __init__(self, root: str) -> None:
        self._root = root
        self._real = {"/": ""}  # of each path that has been followed

    def bind(self, paths: Sequence[str]) -> None:
        bound = "\0"
        for place in sorted({f"{self.place_of(each)}/" for each in paths if os.path.exists(each)}):
            if not place.startswith(bound):
                bound, place = place, place[:-1]
                source = place.removeprefix(self._root)
                if not os.path.exists(place):
                    os.makedirs(os.path.dirname(place), exist_ok=True)
                    os.mkdir(place) if os.path.isdir(source) else Path(place).touch()
                _mount(source, place, None, _BIND | _RECURSIVE)

    def place_of(self, path: str) -> str:
        return self._root + self._followed(path, _MOST_LINKS)

    def _followed(self, path: str, links_left: int) -> str:
        """Its real path. Each link on the way there is made in the view too."""
        if path not in self._real:
            above, name = os.path.split(path.rstrip("/"))
            above = self._followed(above if above.strip("/") else "/", links_left)
            real = os.path.normpath(f"{above}/{name}").rstrip("/")
            if links_left and os.path.islink(real):
                os.makedirs(self._root + above, exist_ok=True)
                if not os.path.lexists(self._root + real):
                    os.symlink(os.readlink(real), self._root + real)
                real = self._followed(os.path.join(f"{above}/", os.readlink(real)), links_left - 1)
            self._real[path] = real
        return self._real[path]


def _mounted_under(root: str) -> list[str]:
    rows = Path("/proc/self/mountinfo").read_bytes().splitlines()
    places = (re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), row.split(b" ")[4]) for row in rows)
    return [each for each in dict.fromkeys(map(os.fsdecode, places)) if each.startswith(f"{root}/")]


def _make_read_only(place: str) -> None:
    with contextlib.suppress(FileNotFoundError, PermissionError):  # hidden under another mount, or out of our reach
        flags = os.statvfs(place).f_flag
        if not flags & os.ST_RDONLY:  # what the system has set must be repeated
            try:
                _mount(None, place, None, _REMOUNT | _BIND | _READ_ONLY | flags & _HARMLESS)
            except OSError as error:
                raise OSError(f"{place} stays writable: {error}") from None


def _mount(source: str | None, place: str | Path, kind: str | None, flags: int, options: str | None = None) -> None:
    texts = [None if each is None else os.fsencode(each) for each in (source, place, kind, options)]
    libc.call("mount", *texts[:3], flags, texts[3])
