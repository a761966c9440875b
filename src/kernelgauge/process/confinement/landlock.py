"""Landlock: the same files as the namespaces show, with no privilege needed. It doesn't cover chmod or utime."""

import contextlib
import os
import struct
from collections.abc import Sequence

from kernelgauge.process.confinement import libc
from kernelgauge.process.confinement.terms import Allowance

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # on every architecture
_EXECUTE, _WRITE_FILE, _READ_FILE, _LIST, _TRUNCATE, _REACH_SOCKET = 1, 1 << 1, 1 << 2, 1 << 3, 1 << 14, 1 << 16
_MAKE_DEVICE = 1 << 6 | 1 << 11
_READ = _EXECUTE | _READ_FILE | _LIST
_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_RIGHTS_SINCE = {1: 2**13 - 1, 2: 1 << 13, 3: _TRUNCATE, 9: _REACH_SOCKET}  # by Landlock's version
SCOPES_SIGNALS = 6


def restrict(allowance: Allowance, devices: Sequence[str], *, has_own_root: bool) -> int:
    """For this thread and all that it starts. Returns Landlock's version. Raises OSError where there is none."""
    version = libc.call("syscall", _CREATE_RULESET, None, 0, 1)
    known = sum(rights for since, rights in _RIGHTS_SINCE.items() if version >= since)
    tcp, signals_and_abstract_sockets = 3 * (version >= 4), 3 * (version >= SCOPES_SIGNALS)
    attributes = struct.pack("QQQ", known, tcp, signals_and_abstract_sockets)
    ruleset = libc.call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    # Without a /proc of its own, not other processes' command lines.
    others = (each for each in os.scandir("/proc") if not each.name.isdigit() and not each.is_symlink())
    processes = ["/proc"] if has_own_root else ["/proc/self", *(each.path for each in others)]
    for paths, rights in (
        (allowance.listable, _LIST),
        ([*allowance.all_readable, *processes], _READ),
        ([*devices, "/proc/self/task"], _READ | _WRITE_FILE | _TRUNCATE),  # CUDA names its threads
        ([*allowance.all_writable, *["/dev/shm"] * has_own_root], known & ~_MAKE_DEVICE),
    ):
        for path in paths:
            with contextlib.suppress(OSError):
                _allow(ruleset, path, rights & known)
    try:
        libc.call("syscall", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)
    return version


def _allow(ruleset: int, path: str, rights: int) -> None:
    descriptor = os.open(path, os.O_PATH)
    try:
        rule = struct.pack("=Qi", rights if os.path.isdir(path) else rights & _OF_A_FILE, descriptor)
        libc.call("syscall", _ADD_RULE, ruleset, 1, rule, 0)
    finally:
        if not path.startswith("/proc/"):  # there, what nobody holds open is made anew, and is then not what we allowed
            os.close(descriptor)
