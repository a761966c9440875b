"""The fork server. It imports torch once and never touches CUDA, so a new worker costs a fork and no import."""

import contextlib
import gc
import importlib
import inspect
import os
import resource
import signal
import socket
import sys
import time
import traceback
from typing import Any, NoReturn, TypeVar

import msgspec

from kernelgauge.base.errors import KernelgaugeError
from kernelgauge.process import wire
from kernelgauge.process.confinement import die_with_parent
from kernelgauge.process.confinement.inside import Inside

T = TypeVar("T")

_connection: list[socket.socket] = []  # in a worker, the one to its parent


class Spawn(msgspec.Struct, tag=True):
    service: str  # "module:Class"
    arguments: list[Any]
    memory_bytes: int | None


class Reap(msgspec.Struct, tag=True):
    pid: int
    patience_s: float = 0  # for one that is ending by itself: its status takes a moment to pass through its parents


def main() -> None:
    control = socket.socket(fileno=int(sys.argv[1]))
    gc.disable()  # importing torch makes much that lives on, and no garbage to speak of
    for module in sys.argv[2:]:
        importlib.import_module(module)
    gc.freeze()  # or each worker's first collection would copy every page
    gc.enable()
    workers: set[int] = set()
    try:
        while True:
            data, descriptors, _, _ = socket.recv_fds(control, 2**16, 1)
            if not data:
                return
            order = msgspec.json.decode(data, type=Spawn | Reap)
            if isinstance(order, Reap):
                workers.discard(order.pid)
                answer = _reap(order.pid, order.patience_s)
            else:
                answer = os.fork()
                if not answer:
                    control.close()
                    _work(order, socket.socket(fileno=descriptors[0]))
                os.close(descriptors[0])
                workers.add(answer)
            control.send(str(answer).encode())
    finally:
        for pid in workers:
            _reap(pid)
        os._exit(0)


def _reap(pid: int, patience_s: float = 0) -> int:
    deadline = time.monotonic() + patience_s
    while time.monotonic() < deadline and not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        time.sleep(0.002)
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(ProcessLookupError):
            kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _work(order: Spawn, connection: socket.socket) -> NoReturn:
    try:
        os.setsid()
        die_with_parent()
        _connection.append(connection)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if order.memory_bytes:
            users = resource.getrlimit(resource.RLIMIT_DATA)[0]  # `ulimit -d`, which we must not raise
            cap = order.memory_bytes if users == resource.RLIM_INFINITY else min(users, order.memory_bytes)
            resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
        module, _, name = order.service.partition(":")
        service = _call(getattr(importlib.import_module(module), name), order.arguments)
        inside = Inside()
        while True:
            request = wire.receive(connection, wire.Request)
            asked = inside if hasattr(Inside, request.method) else service
            reply = _answer(getattr(asked, request.method), request.arguments)
            if reply.kind != "result":
                gc.collect()  # an exception's frames form cycles, which may hold most of a GPU's memory
            wire.send(connection, reply)
    except EOFError:
        pass
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _call(function: Any, arguments: list[Any]) -> Any:
    """JSON becomes the types that the function's annotations name."""
    hints = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
    return function(*(msgspec.convert(each, hint) for each, hint in zip(arguments, hints, strict=False)))


def _answer(method: Any, arguments: list[Any]) -> wire.Reply:
    try:
        return wire.Reply("result", _call(method, arguments))
    except Exception as error:
        if not isinstance(error, KernelgaugeError):
            traceback.print_exc()
        return wire.failure(error)


def ask_parent(question: object, result: type[T]) -> T:
    """From inside a worker's call."""
    (connection,) = _connection
    wire.send(connection, wire.Reply("question", question))
    return wire.value_of(wire.receive(connection, wire.Reply), result)
