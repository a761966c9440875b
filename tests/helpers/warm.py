"""Commands and fork servers are forked from one warm process, since each would spend seconds on the same imports.

They are still processes of their own. A test that changes the environment gets a new interpreter, as a user does.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import io
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from unittest import mock

from kernelgauge.process import fork_server as server
from kernelgauge.process import worker as process

MODULES = """audit.bench.worker audit.black_box audit.pipeline analysis.scores service.batch lint.problems
checking.workers.builder checking.workers.judge checking.workers.runner cli.progress cli.tables.scores
report.audit_page.html audit.project.pipeline audit.project.worker.session""".split()  # noqa: SIM905

_start_cold = process.start_server
_orders, _theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
_usual = {}


def _comparable(environment):
    return {name: value for name, value in environment.items() if name != "PYTEST_CURRENT_TEST"}


def is_usable(environment=None):
    return _comparable(environment or process.server_environment()) in (_usual, process.short_environment(_usual))


@contextlib.contextmanager
def starts():
    _usual.update(_comparable(process.server_environment()))
    with mock.patch.object(process, "start_server", _start_server):
        yield


@functools.cache
def _parent():
    """It ends when this process does, which closes its socket."""
    command = [sys.executable, __file__, str(_theirs.fileno())]
    with _theirs:
        return subprocess.Popen(command, env=_usual, pass_fds=[_theirs.fileno()], start_new_session=True)


class _Forked:
    """As much of Popen as a ForkServer uses."""

    _starting = threading.Lock()

    def __init__(self, role, arguments, environment, cwd, descriptors):
        with self._starting:
            if __name__ != "__main__":
                _parent()
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                order = json.dumps([role, arguments, environment, os.path.abspath(cwd)]).encode()
                socket.send_fds(_orders, [order], [theirs.fileno(), *descriptors])
            pid, (handle,), _, _ = socket.recv_fds(ours, 64, 1)
        self.pid, self._handle = int(pid), io.FileIO(handle)

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._handle.fileno(), signal.SIGKILL)

    def wait(self):
        ended = select.poll()
        ended.register(self._handle, select.POLLIN)
        ended.poll()


def _start_server(control, preloaded, environment):
    if os.environ.get("KERNELGAUGE_DEBUG") or not is_usable(environment):
        return _start_cold(control, preloaded, environment)
    return _Forked("server", list(preloaded), environment, ".", [control.fileno()])


def run_command(arguments, cwd="."):
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in ("stdout", "stderr", "status")]
        command = _Forked("command", arguments, dict(os.environ), cwd, [file.fileno() for file in files])
        stack.callback(command.kill)
        command.wait()
        stdout, stderr, status = (file.seek(0) or file.read() for file in files)
    return subprocess.CompletedProcess(arguments, int(status or -1), stdout, stderr)


def _be_command(arguments, stdout, stderr, status):
    from kernelgauge.cli.main import main

    os.dup2(stdout, 1), os.dup2(stderr, 2)
    sys.argv[1:], code = arguments, 0
    try:
        main()
    except SystemExit as ending:
        code = ending.code or 0
    except BaseException:
        traceback.print_exc()
        code = 1
    threading._shutdown(), atexit._run_exitfuncs(), sys.stdout.flush(), sys.stderr.flush()  # as an interpreter ends
    os.write(status, str(code).encode())


def _be_server(preloaded, control):
    _orders.close()
    sys.argv[1:] = [str(control), *preloaded]
    server.main()


def _begin(role, arguments, environment, cwd, answer, *descriptors):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with socket.socket(fileno=answer) as asker, io.FileIO(os.pidfd_open(os.getpid())) as handle:
        socket.send_fds(asker, [str(os.getpid()).encode()], [handle.fileno()])
    os.chdir(cwd)
    os.environ.clear(), os.environ.update(environment)
    (_be_server if role == "server" else _be_command)(arguments, *descriptors)


def _serve(orders):
    from kernelgauge.cli.main import app

    gc.disable()
    for module in MODULES:
        importlib.import_module(f"kernelgauge.{module}")
    with open(os.devnull, "r+") as nothing:
        for descriptor in range(3):
            os.dup2(nothing.fileno(), descriptor)
    app(["protocols"], standalone_mode=False)  # for what typer and rich import late
    gc.freeze(), gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    _usual.update(_comparable(os.environ))
    process.start_server = _start_server
    while True:
        (source, *_), _, _ = select.select([orders, _theirs], [], [])  # from the tests, and from their commands
        order, descriptors, _, _ = socket.recv_fds(source, 2**17, 4)
        if not order:
            os._exit(0)
        if not os.fork():
            try:
                orders.close(), _theirs.close()
                _begin(*json.loads(order), *descriptors)
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
