"""One checker for all of a user's processes that give rewards. The first to ask starts it, and it ends after the last.

They meet at an abstract Unix socket, which the system frees with its owner, so binding it settles who serves.
"""

import contextlib
import os
import socket
import struct
import sys
import threading
import time
from pathlib import Path
from typing import NoReturn, TypeVar, cast

import msgspec

from kernelgauge.base import cache
from kernelgauge.base.environment import amount_in
from kernelgauge.base.errors import UnsupportedError
from kernelgauge.base.warning import warn_once
from kernelgauge.checking.result import Result, no_answer
from kernelgauge.devices.choice import DeviceKind
from kernelgauge.process import wire
from kernelgauge.process.worker import search_path, server_environment, short_environment, start_apart
from kernelgauge.service.checker import MOST_LOSSES, Checker, Submission
from kernelgauge.service.local import one_device

T = TypeVar("T")

LINGER_VARIABLE, _USUAL_LINGER_S = "KERNELGAUGE_LINGER", 15.0
_START_S, _LOOK_EVERY_S = 60, 0.2
_LOST = (EOFError, OSError)


class ResidentChecker:
    """A caller's end of it. The service stays while this is open."""

    def __init__(self, kind: DeviceKind, gpu: int) -> None:
        linger_s = amount_in(LINGER_VARIABLE, _USUAL_LINGER_S, "seconds", most=86400)
        self._arguments = [_name_for(kind, gpu), kind, str(gpu), str(linger_s)]
        self._lock = threading.Lock()
        self._held: socket.socket | None = None
        self.device, self.emulated, self.slots = self._ask([], tuple[str, bool, int]) or _never_answers()

    def close(self) -> None:
        if self._held:
            self._held.close()

    def check(self, submission: Submission) -> Result:
        if not (result := self._ask([submission], Result)):
            return no_answer(self, f"The checker was lost {MOST_LOSSES} times while it checked this.")
        for text in (each for each in result.warnings if each not in result.reason):
            warn_once(text)
        return result

    def _ask(self, arguments: list[Submission], result: type[T]) -> T | None:
        for _ in range(MOST_LOSSES):
            with contextlib.suppress(*_LOST), self._connect() as connection:
                wire.send(connection, wire.Request("check", list(arguments)))
                return wire.value_of(wire.receive(connection, wire.Reply), result)
        return None

    def _connect(self) -> socket.socket:
        with self._lock:
            if not (connection := _connected(self._arguments[0])):
                connection = self._start()
            held, self._held = self._held, _connected(self._arguments[0])  # anew, since the service may be another
            if held:
                held.close()
            return connection

    def _start(self) -> socket.socket:
        process = start_apart(__name__, self._arguments)
        threading.Thread(target=process.wait, daemon=True).start()
        deadline = time.monotonic() + _START_S
        while not (connection := _connected(self._arguments[0])):
            if time.monotonic() > deadline or process.returncode:
                _never_answers()
            time.sleep(0.02)
        return connection


def main() -> None:
    name, kind, gpu, linger_s = sys.argv[1:]
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(f"\0{name}")
    except OSError:  # another caller's was first
        return
    listener.listen(socket.SOMAXCONN)
    service = _Service(cast(DeviceKind, kind), int(gpu))
    with listener:
        _serve_while_wanted(listener, service, float(linger_s))
    service.close()


def _serve_while_wanted(listener: socket.socket, service: "_Service", linger_s: float) -> None:
    callers, ends_at = list[threading.Thread](), time.monotonic() + _START_S
    listener.settimeout(_LOOK_EVERY_S)
    while time.monotonic() < ends_at:
        with contextlib.suppress(TimeoutError):
            callers.append(threading.Thread(target=service.serve, args=[listener.accept()[0]], daemon=True))
            callers[-1].start()
        if callers := [each for each in callers if each.is_alive()]:
            ends_at = time.monotonic() + linger_s + 2 * _LOOK_EVERY_S


class _Service:
    def __init__(self, kind: DeviceKind, gpu: int) -> None:
        self._kind, self._gpu = kind, gpu
        self._checker: Checker | None = None
        self._lock = threading.Lock()

    def serve(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(*_LOST):
            if _is_our_own(connection):
                request = wire.receive(connection, wire.Request)
                try:
                    reply = wire.Reply("result", self._answer(msgspec.convert(request.arguments, list[Submission])))
                except Exception as error:
                    reply = wire.failure(error)
                wire.send(connection, reply)

    def close(self) -> None:
        if self._checker:
            self._checker.close()

    def _answer(self, asked: list[Submission]) -> object:
        """With nothing to check, what it is."""
        with self._lock:
            checker = self._checker = self._checker or one_device(self._kind, self._gpu)
        return checker.check(asked[0]) if asked else (checker.device, checker.emulated, checker.slots)


def _name_for(kind: DeviceKind, gpu: int) -> str:
    """Callers share a service only if each would have started the same."""
    ours = {name: value for name, value in os.environ.items() if name.startswith("KERNELGAUGE_")}
    environment = sorted((short_environment(server_environment(gpu)) | ours).items())
    code = os.stat(__file__).st_mtime_ns  # an upgrade
    # Containers and a scheduler's jobs may share these sockets, and each have other files and another GPU.
    home = os.stat("/").st_dev, [each.read_bytes() for each in Path("/proc/self").glob("cgroup")]
    facts = [os.getuid(), home, kind, sys.executable, search_path(), str(Path.cwd()), environment, code]
    return f"kernelgauge-{cache.digest(repr(facts).encode(errors='replace'))}"


def _connected(name: str) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    if not connection.connect_ex(f"\0{name}") and _is_our_own(connection):
        return connection
    connection.close()
    return None


def _is_our_own(connection: socket.socket) -> bool:
    """Such a socket has no permissions, so any user could be at the other end."""
    _, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(user == os.geteuid())


def _never_answers() -> NoReturn:
    raise UnsupportedError(
        "The checker's process does not start. KERNELGAUGE_DEBUG=1 shows why.", cause="checker_failed"
    )
