"""Start, call and stop workers."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from kernelgauge.base import cache
from kernelgauge.base.causes import Cause
from kernelgauge.base.errors import InputError, KernelgaugeError, UnsupportedError
from kernelgauge.base.signals import signal_group
from kernelgauge.process import wire
from kernelgauge.process.fork_server import Reap, Spawn
from kernelgauge.process.machine import gpu_id

T = TypeVar("T")

_ENVIRONMENT = {
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # asking whether there is a GPU must not wake CUDA before the fork
    "OMP_NUM_THREADS": "1",  # a core each, and sums that don't depend on how many cores there are
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONWARNINGS": "ignore",
    "PYTHONHASHSEED": "0",
}
# A solution could repeat these in an error message, which may go back to a model or over a network.
_SECRET = re.compile(r"(^|_)(KEY|APIKEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_|$)", re.IGNORECASE)
# What Python, the compilers, the drivers and the kernel languages read.
_NEEDED = re.compile(
    r"PATH|HOME|TMPDIR|LANG|TZ|CC|CXX|CPATH|MAX_JOBS|CONDA_PREFIX|VIRTUAL_ENV|\w*LIBRARY_PATH|\w+_INCLUDE_PATH"
    r"|KERNELGAUGE_(CACHE|CACHE_GB|DEBUG)|PYTHON\w+|(OMP|MKL|OPENBLAS)_NUM_THREADS|TORCHINDUCTOR_\w+"
    r"|(LC|LD|NIX|CUDA|NVIDIA|NVCC|CUBLAS|CUDNN|CUTLASS|CUTE|HIP|HSA|ROCM|ROCR|TORCH|PYTORCH|TRITON|TILELANG|TVM|HELION"
    r"|NUMBA|CUPY|FLASHINFER)_\w+"
)
PASS_VARIABLE = "KERNELGAUGE_ALLOW_ENV"
_ENDING_S = 0.5


class WorkerLost(KernelgaugeError):
    """The worker died or hung in a call. It has been stopped. The cause is `timeout`, `killed` or `process_ended`."""


def server_environment(gpu: int = 0) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not _SECRET.search(name)}
    environment = {**inherited, **_ENVIRONMENT, "KERNELGAUGE_CACHE": str(cache.root())}
    if gpu:  # workers use the first that they see
        environment["CUDA_VISIBLE_DEVICES"] = gpu_id(gpu)
    return environment


def short_environment(environment: dict[str, str]) -> dict[str, str]:
    """For a server whose workers run solutions. A worker could find in its memory what it had only unset."""
    named = re.findall(r"\w+", environment.get(PASS_VARIABLE, ""))
    return {name: value for name, value in environment.items() if _NEEDED.fullmatch(name) or name in named}


def search_path() -> list[str]:
    """Without the current folder, where a file such as a user's torch.py would shadow a module."""
    return [each for each in sys.path if each and Path(each) != Path.cwd()]


def start_server(
    control: socket.socket, preloaded: Sequence[str], environment: dict[str, str]
) -> subprocess.Popen[bytes]:
    arguments = [str(control.fileno()), *preloaded]
    return start_apart("kernelgauge.process.fork_server", arguments, env=environment, pass_fds=[control.fileno()])


def start_apart(module: str, arguments: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Runs that module's `main` in a new interpreter, with this one's path. `options` are Popen's."""
    start = f"import sys; sys.path[:] = {search_path()!r}; from {module} import main; main()"
    output = sys.__stderr__ if os.environ.get("KERNELGAUGE_DEBUG") else subprocess.DEVNULL
    return subprocess.Popen(
        [sys.executable, "-c", start, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=True,  # Ctrl-C is for this process to handle
        **options,
    )


class ForkServer:
    """Its workers all die with it, and it dies with this process, even on SIGKILL."""

    def __init__(self, *preloaded: str, gpu: int = 0, confines: bool = False) -> None:
        self._control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._lock = threading.Lock()
        environment = short_environment(server_environment(gpu)) if confines else server_environment(gpu)
        with theirs:
            self._process = start_server(theirs, preloaded, environment)
        self._started = False
        self.stopped = False

    def order(self, order: Spawn | Reap, descriptors: list[int]) -> int:
        with self._lock, contextlib.suppress(OSError):
            socket.send_fds(self._control, [msgspec.json.encode(order)], descriptors, socket.MSG_NOSIGNAL)
            if answer := self._control.recv(64):
                self._started = True
                return int(answer)
        self.stopped = True
        raise UnsupportedError(
            "The process that starts workers has stopped. Check that torch imports; KERNELGAUGE_DEBUG=1 shows why.",
            cause="checker_failed",
        )

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        if not self._started:  # still importing, and with no workers to stop
            self._process.kill()
        self._process.wait()
        self._control.close()


class Worker:
    def __init__(self, server: ForkServer, spawn: Spawn) -> None:
        self._server = server
        self._connection, theirs = socket.socketpair()
        with theirs:
            self._pid: int | None = server.order(spawn, [theirs.fileno()])

    @property
    def alive(self) -> bool:
        return self._pid is not None

    def call(
        self,
        method: str,
        result: type[T],
        *arguments: Any,
        timeout_s: float,
        answer: Callable[[Any, float], object] | None = None,
    ) -> T:
        """`answer` is given the worker's questions, and the seconds that are left."""
        deadline = time.monotonic() + timeout_s
        try:
            self._connection.settimeout(max(1e-3, timeout_s))
            wire.send(self._connection, wire.Request(method, list(arguments)))
            while (reply := wire.receive(self._connection, wire.Reply, deadline - time.monotonic())).kind == "question":
                if answer is None or time.monotonic() > deadline:
                    raise TimeoutError
                wire.send(self._connection, _answered(answer, reply.value, deadline - time.monotonic()))
            if reply.kind == "defect":
                self.stop()
            return wire.value_of(reply, result)
        except TimeoutError:
            self.stop()
            raise WorkerLost(f"it did not finish within {timeout_s:.3g} s", cause="timeout") from None
        except (EOFError, OSError, RecursionError, msgspec.MsgspecError):
            raise _loss(self.stop(_ENDING_S)) from None

    def send_signal(self, number: signal.Signals) -> None:
        """To all that it started, too."""
        if pid := self._pid:
            signal_group(pid, number)

    def stop(self, patience_s: float = 0) -> int:
        """Kill it and all that it started. Returns its exit status, or minus the signal."""
        pid, self._pid = self._pid, None
        try:
            return self._server.order(Reap(pid, patience_s), []) if pid else 0
        finally:
            self._connection.close()


def _answered(answer: Callable[[Any, float], object], question: Any, seconds_left: float) -> wire.Reply:
    try:
        return wire.Reply("result", answer(question, seconds_left))
    except WorkerLost as lost:
        if lost.cause == "timeout":
            raise TimeoutError from None
        return wire.failure(UnsupportedError(f"the build failed: {lost}", cause=lost.cause))
    except KernelgaugeError as error:
        return wire.failure(error)


def _loss(status: int) -> WorkerLost:
    number = -status if status < 0 else status - 128  # a confined worker passes a signal on as a shell does
    if not 0 < number < signal.SIGRTMIN:
        return WorkerLost(f"its process exited with status {status}", cause="process_ended")
    cause: Cause = "killed" if number == signal.SIGKILL else "process_ended"
    return WorkerLost(f"its process was killed by {signal.strsignal(number)}".lower(), cause=cause)


@contextlib.contextmanager
def blamed_for_losses(name: str) -> Iterator[None]:
    """Where a worker runs nothing but the problem of this name."""
    try:
        yield
    except WorkerLost as lost:
        cause: Cause = "killed" if lost.cause == "killed" else "broken_problem"
        raise InputError(f"The problem {name} can't be loaded: {lost}.", cause=cause) from None
