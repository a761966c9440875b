"""Workers that a caller's process starts once, and keeps warm until it ends."""

import atexit
import functools
import os
import threading
from collections.abc import Callable, Hashable
from typing import Protocol, TypeVar


class _Closable(Protocol):
    def close(self) -> None: ...


T = TypeVar("T", bound=_Closable)


def kept(start: Callable[..., T]) -> Callable[..., T]:
    """Calls `start` once for the same arguments, whichever threads ask, and closes what it made at exit."""
    started: dict[tuple[int, Hashable], T] = {}
    lock = threading.Lock()

    @functools.wraps(start)
    def find(*arguments: Hashable) -> T:
        owner = os.getpid()  # a forked child must not share its parent's sockets
        with lock:
            if (owner, arguments) not in started:
                made = started[owner, arguments] = start(*arguments)
                atexit.register(lambda: made.close() if os.getpid() == owner else None)
            return started[owner, arguments]

    return find
