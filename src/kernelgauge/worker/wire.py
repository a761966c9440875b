"""Messages between a process and its workers: a length, then JSON. Never a pickle, which could run code."""

import socket
import time
from typing import Any, Literal

import msgspec
from msgspec import Struct

MAX_MESSAGE_BYTES = 32 * 2**20


class Request(Struct):
    method: str
    arguments: list[Any]


class Reply(Struct):
    kind: Literal["result", "InputError", "UnsupportedError", "BuildError", "defect"]
    value: Any


def send(connection: socket.socket, message: object) -> None:
    data = msgspec.json.encode(message)
    connection.sendall(len(data).to_bytes(4, "little") + data, socket.MSG_NOSIGNAL)


def receive(connection: socket.socket, timeout_s: float | None = None) -> bytes:
    """Raises EOFError if the other side is gone, and TimeoutError if the whole message takes too long."""
    deadline = None if timeout_s is None else time.monotonic() + timeout_s
    size = int.from_bytes(_exactly(connection, 4, deadline), "little")
    if size > MAX_MESSAGE_BYTES:
        raise EOFError("the message is too large")
    return _exactly(connection, size, deadline)


def _exactly(connection: socket.socket, size: int, deadline: float | None) -> bytes:
    data = bytearray()
    while len(data) < size:
        connection.settimeout(None if deadline is None else max(1e-3, deadline - time.monotonic()))
        piece = connection.recv(size - len(data))
        if not piece:
            raise EOFError
        data += piece
    return bytes(data)
