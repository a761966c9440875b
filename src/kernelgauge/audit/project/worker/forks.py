"""Do one piece of work in a copy of this process, which nothing that it does can then spoil."""

import contextlib
import os
import signal
import socket
import traceback
from collections.abc import Callable, Iterator
from typing import TypeVar

from kernelgauge.process import wire
from kernelgauge.process.confinement import die_with_parent

T = TypeVar("T")


def in_fork(work: Callable[[], T], result: type[T]) -> T | None:
    """None if the copy died."""
    ours, theirs = socket.socketpair()
    if not (child := os.fork()):
        try:
            die_with_parent()
            wire.send(theirs, wire.Reply("result", work()))
        except Exception as error:
            traceback.print_exc()
            wire.send(theirs, wire.failure(error))
        finally:
            os._exit(0)
    theirs.close()
    try:
        with ours:
            return wire.value_of(wire.receive(ours, wire.Reply), result)
    except (EOFError, OSError):
        return None
    finally:
        os.waitpid(child, 0)


@contextlib.contextmanager
def dying_after(seconds: float) -> Iterator[None]:
    """No handler in Python would run while compiled code loops."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
