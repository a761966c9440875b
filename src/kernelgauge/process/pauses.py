"""Stop some workers for a moment, so that another has the GPU to itself."""

import contextlib
import signal
import threading
from collections.abc import Iterator

from kernelgauge.process.worker import Worker

LONGEST_S = 0.5  # their own time runs on, so no solution may stall the others for longer


class Pauses:
    def __init__(self) -> None:
        self._workers: list[Worker] = []
        self._lock = threading.Lock()

    def add(self, worker: Worker) -> None:
        with self._lock:
            self._workers = [*(each for each in self._workers if each.alive), worker]

    @contextlib.contextmanager
    def of_all_but(self, running: Worker | None) -> Iterator[None]:
        others = [each for each in self._workers if each is not running]

        def send(number: signal.Signals) -> None:
            for each in others:
                each.send_signal(number)

        limit = threading.Timer(LONGEST_S, send, [signal.SIGCONT])
        try:
            send(signal.SIGSTOP)
            limit.start()
            yield
        finally:
            limit.cancel()
            send(signal.SIGCONT)
