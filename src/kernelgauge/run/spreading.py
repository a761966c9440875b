"""Read and work on a stored run's problems on several cores."""

import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import TypeVar

from kernelgauge.base.errors import KernelgaugeError, UnsupportedError
from kernelgauge.process.machine import usable_cores
from kernelgauge.run.records import Matrix, Run, Stream

T = TypeVar("T")

_LEAST_SHARE = 16  # problems; fewer don't pay for a process
_MOST_PROCESSES = 8


def each_problem(run: Run | Stream, work: Callable[[Matrix], T]) -> list[T]:
    """In the run's order. A result is pickled, so keep it small. A run that is in memory stays in this process."""
    count = min(usable_cores(), len(run.subjects) // _LEAST_SHARE, _MOST_PROCESSES)
    if isinstance(run, Run) or count < 2:
        return list(map(work, run.matrices))

    def share(first: int) -> dict[str, T]:
        return {matrix.name: work(matrix) for matrix in run.read(run.names[first::count])}

    context, helpers = multiprocessing.get_context("fork"), []
    try:
        for first in range(1, count):
            pipe = context.Pipe(duplex=False)
            helper = context.Process(target=_send, args=(share, first, *pipe))
            helper.start()
            pipe[1].close()
            helpers.append((helper, pipe[0]))
        results = share(0)
        for _, receiver in helpers:
            results |= _received(receiver)
    finally:
        for helper, receiver in helpers:
            helper.kill()
            helper.join()
            receiver.close()
    return [results[name] for name in run.names if name in results]


def _send(share: Callable[[int], object], first: int, receiver: Connection, sender: Connection) -> None:
    receiver.close()
    for quiet in (signal.SIGINT, signal.SIGPIPE):  # end without a word if the command is interrupted, or is gone
        signal.signal(quiet, signal.SIG_DFL)
    try:
        sender.send(share(first))
    except KernelgaugeError as error:
        sender.send(error)


def _received(receiver: Connection) -> dict[str, T]:
    try:
        answer: dict[str, T] | KernelgaugeError = receiver.recv()
    except (EOFError, OSError):
        raise UnsupportedError("A process that was reading the run died. Free some memory, and try again.") from None
    if isinstance(answer, KernelgaugeError):
        raise answer
    return answer
