"""Start the server, if it is safe to, and stop it."""

import contextlib
import ipaddress
import socket
import sqlite3
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import uvicorn

from kernelgauge import bundled
from kernelgauge.base.errors import InputError, UnsupportedError
from kernelgauge.base.files import holding
from kernelgauge.base.warning import warn_once
from kernelgauge.base.web import read_secret
from kernelgauge.checking.result import Terms
from kernelgauge.devices.choice import DeviceName, accept_emulation
from kernelgauge.formats.readers.kernelbench import read_problem
from kernelgauge.process.confinement import USUAL_ACCESS, Access
from kernelgauge.server import episodes
from kernelgauge.server.app import make_app
from kernelgauge.server.dispatcher import Dispatcher
from kernelgauge.server.store import JobStore
from kernelgauge.service.checker import Checker, Submission
from kernelgauge.service.local import whole_machine
from kernelgauge.service.pool import CheckerPool
from kernelgauge.service.remote import TOKEN_VARIABLE

_SHORTEST_TOKEN = 16
_PRUNE_EVERY_S = 60


@dataclass(frozen=True)
class Options:
    host: str
    port: int
    state: Path
    queue: int
    keep_s: float
    device: DeviceName
    jobs: int | None
    ray: str | None = None
    access: Access = USUAL_ACCESS


def serve(options: Options, announce: Callable[[str], None], warn: Callable[[str], None]) -> None:
    token = read_secret(TOKEN_VARIABLE)
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(_bound(options.host, options.port, token))
        host, port = listener.getsockname()[:2]
        stack.enter_context(holding(options.state))
        store = stack.enter_context(contextlib.closing(JobStore(options.state)))
        warnings: set[str] = set()
        pool = stack.enter_context(contextlib.closing(_pool(options, host, warn, warnings)))
        dispatcher, folder = Dispatcher(store, pool, options.queue), options.state / "episodes"
        stack.callback(dispatcher.stop)
        threading.Thread(target=_keep_pruning, args=(store, folder, options.keep_s), daemon=True).start()
        app = make_app(dispatcher, pool, folder, token, warnings)
        config = uvicorn.Config(app, ws="none", lifespan="off", log_level="warning", timeout_graceful_shutdown=5)
        listener.listen(config.backlog)
        announce(f"Serving {pool.device} at http://{f'[{host}]' if ':' in host else host}:{port}")
        _Server(config, dispatcher).run([listener])


def require_confinement(warnings: list[str], address: str) -> list[str]:
    """On loopback, they stay warnings."""
    if warnings and not ipaddress.ip_address(address).is_loopback:
        raise InputError(f"Solutions would be {warnings[0]} Without confinement, only loopback is served.")
    return warnings


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, dispatcher: Dispatcher) -> None:
        super().__init__(config)
        self._dispatcher = dispatcher

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._dispatcher.stop()  # answers those who wait, or uvicorn would wait for them
        await super().shutdown(sockets)


def _bound(host: str, port: int, token: str) -> socket.socket:
    """Not yet listening."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError):
        raise InputError(f"--host {host!r} is no address of this machine. Give one such as 127.0.0.1.") from None
    if not ipaddress.ip_address(address[0]).is_loopback and len(token) < _SHORTEST_TOKEN:
        raise InputError(
            f"The server runs the code that it is sent, so beyond loopback it needs a token. Set {TOKEN_VARIABLE} to "
            f"{_SHORTEST_TOKEN} or more random characters, such as `openssl rand -hex 24` prints."
        )
    listener = socket.socket(family, kind, protocol)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise InputError(f"Port {port} of {host} can't be used: {error.strerror}. Change --port or --host.") from None
    return listener


def _pool(options: Options, host: str, warn: Callable[[str], None], warnings: set[str]) -> CheckerPool:
    """What its members lack in confinement is added to `warnings`, as they join."""

    def vet(member: Checker) -> None:
        """With an empty solution, which gets as far as a confined worker."""
        result = member.check(Submission(read_problem(bundled.PROBLEMS / "relu.py"), "", Terms()))
        if result.verdict != "build_error":
            raise UnsupportedError(f"The checker does not work here: {result.reason} Try `kernelgauge doctor`.")
        for warning in require_confinement(result.warnings, host):
            warnings.add(warning)
            warn_once(warning)
        if options.ray is not None and member.emulated:
            accept_emulation(options.device, "the cluster")

    if options.ray is not None:
        from kernelgauge.cluster.checks import ClusterChecker
        from kernelgauge.cluster.pool import Cluster

        return ClusterChecker(Cluster(options.ray, options.device, options.jobs, warn), vet, options.access)
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(contextlib.closing(whole_machine(options.device, options.jobs, options.access)))
        for member in pool.members:
            vet(member)
        stack.pop_all()
        return pool


def _keep_pruning(store: JobStore, folder: Path, keep_s: float) -> None:
    while True:
        time.sleep(min(keep_s, _PRUNE_EVERY_S))  # first, so that clients can fetch what a restart kept from them
        with contextlib.suppress(sqlite3.Error, OSError):
            store.prune(time.time() - keep_s)
            episodes.prune(folder, time.time() - keep_s)
