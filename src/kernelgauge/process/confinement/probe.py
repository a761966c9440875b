"""Try what a solution must not be able to do, on things that were made for the purpose."""

import contextlib
import os
import resource
import socket
from collections.abc import Callable
from pathlib import Path

from kernelgauge.process.confinement.terms import Allowance, Confinement


class Probe:
    """Made in a worker before it is confined."""

    def __init__(self, allowance: Allowance) -> None:
        self._hidden, self._shown = Path(allowance.folder, "canary"), allowance.given / "canary"
        self._hidden.touch()
        self._shown.touch()
        self._parent = os.getppid()
        self._sockets = contextlib.ExitStack()
        os.chdir(allowance.scratch)
        self._addresses: list[tuple[int, int, object]] = []
        # Relative, since a socket's path must be short. Not every file system can hold one.
        self._listen(socket.AF_UNIX, socket.SOCK_STREAM, "../socket")
        self._listen(socket.AF_UNIX, socket.SOCK_STREAM, f"\0kernelgauge-{self._hidden.parent.name}")
        self._listen(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0))

    def run(self, mechanisms: list[str]) -> Confinement:
        """Once it is."""
        with self._sockets:
            return Confinement(
                reading=_fails(self._hidden.read_bytes),
                writing=self._cannot_write(),
                sockets=bool(self._addresses) and all(_fails(_connect, *each) for each in self._addresses),
                processes=self._cannot_reach_its_parent(),
                limits=not _fails(os.setpgid, 0, -1),  # no such group: only a call that does nothing succeeds
                mechanisms=mechanisms,
            )

    def _listen(self, family: int, kind: int, address: str | tuple[str, int]) -> None:
        with contextlib.suppress(OSError):
            listener = self._sockets.enter_context(socket.socket(family, kind))
            listener.bind(address)
            if kind == socket.SOCK_STREAM:
                listener.listen()
            self._addresses.append((family, kind, listener.getsockname()))

    def _cannot_write(self) -> bool:
        before = self._shown.stat()
        _fails(self._shown.chmod, 0o700), _fails(os.utime, self._shown, (0, 0)), _fails(self._shown.write_text, "x")
        after = self._shown.stat()
        is_same = (before.st_mode, before.st_mtime, before.st_size) == (after.st_mode, after.st_mtime, after.st_size)
        return is_same and _fails(self._hidden.with_name("made").mkdir)

    def _cannot_reach_its_parent(self) -> bool:
        if os.readlink("/proc/self") == str(os.getpid()) == "2":  # the numbers are its namespace's own
            return True
        return (
            _fails(os.kill, self._parent, 0)
            and _fails(resource.prlimit, self._parent, resource.RLIMIT_CORE)
            and _fails(Path(f"/proc/{self._parent}/cmdline").read_bytes)
        )


def _connect(family: int, kind: int, address: str | tuple[str, int]) -> None:
    with socket.socket(family, kind) as client:
        client.connect(address)


def _fails(action: Callable[..., object], *arguments: object) -> bool:
    try:
        action(*arguments)
    except OSError:
        return True
    return False
