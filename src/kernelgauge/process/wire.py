"""Messages between a process and its workers: a length, then JSON. Never a pickle, which could run code."""

import os
import socket
import time
import traceback
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from kernelgauge.base.causes import Cause, Location
from kernelgauge.base.errors import (
    BuildError,
    EntryError,
    InputError,
    KernelgaugeError,
    OutOfMemoryError,
    TooSlowError,
    UnsupportedError,
)

T = TypeVar("T")
# "question" comes before a result: the worker needs something done that it may not do itself.
Kind = Literal[
    "result",
    "question",
    "EntryError",
    "InputError",
    "TooSlowError",
    "OutOfMemoryError",
    "UnsupportedError",
    "BuildError",
    "defect",
]

MAX_MESSAGE_BYTES = 32 * 2**20
_ERRORS: dict[Kind, type[KernelgaugeError]] = {
    "EntryError": EntryError,
    "InputError": InputError,
    "TooSlowError": TooSlowError,
    "OutOfMemoryError": OutOfMemoryError,
    "UnsupportedError": UnsupportedError,
    "BuildError": BuildError,
}


class Descriptor(Struct, tag=True):
    """An open file, as a call's result or its first argument. The sender's copy is closed."""

    number: int


class Request(Struct):
    method: str
    arguments: list[Any]


class Reply(Struct):
    kind: Kind
    value: Any


Message = TypeVar("Message", Request, Reply)


def send(connection: socket.socket, message: Request | Reply) -> None:
    data = msgspec.json.encode(message)
    first = message.value if isinstance(message, Reply) else next(iter(message.arguments), None)
    descriptors = [first.number] if isinstance(first, Descriptor) else []
    socket.send_fds(connection, [len(data).to_bytes(4, "little")], descriptors, socket.MSG_NOSIGNAL)
    connection.sendall(data, socket.MSG_NOSIGNAL)
    for descriptor in descriptors:
        os.close(descriptor)


def receive(connection: socket.socket, kind: type[Message], timeout_s: float | None = None) -> Message:
    """Raises EOFError if the other side is gone, and TimeoutError if the whole message takes too long."""
    deadline = None if timeout_s is None else time.monotonic() + timeout_s
    connection.settimeout(None if timeout_s is None else max(1e-3, timeout_s))
    start, descriptors, _, _ = socket.recv_fds(connection, 1, 1)
    size = int.from_bytes(start + _exactly(connection, 3, deadline), "little")
    if size > MAX_MESSAGE_BYTES:
        raise EOFError("the message is too large")
    message = msgspec.json.decode(_exactly(connection, size, deadline), type=kind)
    for number in descriptors:
        if isinstance(message, Request):
            message.arguments[0] = Descriptor(number)
        elif isinstance(message.value, dict) and message.value.get("type") == Descriptor.__name__:
            message.value = Descriptor(number)
        else:
            os.close(number)
    return message


class _Failure(Struct):
    message: str
    cause: Cause = "checker_failed"
    location: Location | None = None
    where: tuple[str, int] | None = None
    further: list[tuple[str, tuple[str, int] | None]] = []


def failure(error: BaseException) -> Reply:
    for kind, known in _ERRORS.items():
        if isinstance(error, known):
            places = (error.where, error.further) if isinstance(error, BuildError) else (None, [])
            return Reply(kind, _Failure(str(error), error.cause, error.location, *places))
    return Reply("defect", _Failure("".join(traceback.format_exception_only(error)).strip()[:500]))


def value_of(reply: Reply, result: type[T]) -> T:
    """The result, or the error that the other side raised, raised here."""
    if reply.kind == "result":
        return msgspec.convert(reply.value, result)
    failed = msgspec.convert(reply.value, _Failure)
    if reply.kind == "defect":
        message = f"kernelgauge failed inside a worker ({failed.message}). KERNELGAUGE_DEBUG=1 shows where."
        raise UnsupportedError(message, cause="checker_failed")
    if reply.kind == "BuildError":
        raise BuildError(
            failed.message, failed.where, cause=failed.cause, location=failed.location, further=failed.further
        )
    raise _ERRORS.get(reply.kind, InputError)(failed.message, cause=failed.cause, location=failed.location)


def _exactly(connection: socket.socket, size: int, deadline: float | None) -> bytes:
    data = bytearray()
    while len(data) < size:
        connection.settimeout(None if deadline is None else max(1e-3, deadline - time.monotonic()))
        piece = connection.recv(size - len(data))
        if not piece:
            raise EOFError
        data += piece
    return bytes(data)
