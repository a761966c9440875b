"""Keep a worker in every place of a cluster, while nodes come and go."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass

from kernelgauge.base.errors import InputError, KernelgaugeError, NoAnswerError
from kernelgauge.cluster.connection import Place, connect, find_places, uses_gpus
from kernelgauge.cluster.remote_worker import RemoteWorker
from kernelgauge.devices.choice import DeviceName
from kernelgauge.service.checker import CheckerLost

_WAIT_FOR_ALL_S, _WAIT_FOR_ONE_S = 30, 120
_LOOK_EVERY_S = 2


@dataclass(frozen=True)
class Cluster:
    """What the user asked for."""

    address: str
    device: DeviceName
    jobs: int | None  # for each place
    warn: Callable[[str], None]


class WorkerPool:
    """A place that can't be used is refused at the start, and later is left out with a warning."""

    def __init__(self, cluster: Cluster) -> None:
        connect(cluster.address)
        self._cluster, self._on_gpus = cluster, uses_gpus(cluster.device)
        self._workers: dict[Place, tuple[RemoteWorker, Future[None]]] = {}
        self._refused: set[Place] = set()
        self._closed = threading.Event()
        self._lock = threading.Lock()
        try:
            self.founders = self._gather()
        except BaseException:
            self.close()
            raise

    def follow(self, welcome: Callable[[RemoteWorker], None]) -> None:
        """From now on, `welcome` gets each worker that is not among the founders, on a thread of its own."""
        threading.Thread(target=self._follow, args=[welcome], daemon=True).start()

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            for worker, _ in self._workers.values():
                worker.leave()

    def _gather(self) -> list[RemoteWorker]:
        self._fill()
        if not self._workers:
            raise InputError("The Ray cluster has no node with a core to use. Add one with `ray start --address`.")
        deadline = time.monotonic() + _WAIT_FOR_ONE_S
        wait([taken for _, taken in self._workers.values()], _WAIT_FOR_ALL_S)
        while not (founders := self._ready()) and time.monotonic() < deadline:
            time.sleep(_LOOK_EVERY_S)
            self._fill()
        if not founders:
            raise NoAnswerError(
                f"No {'GPU' if self._on_gpus else 'node'} of the Ray cluster came free within {_WAIT_FOR_ONE_S} s. "
                "`ray status` shows what is in use. On the emulator, a lower --jobs asks for fewer cores."
            )
        for worker in founders:
            require_same_device(founders[0], worker)
        if late := len(self._workers) - len(founders):
            self._cluster.warn(
                f"{late} of {len(self._workers)} places on the cluster are busy. Each joins when it can."
            )
        return founders

    def _ready(self) -> list[RemoteWorker]:
        ended = [(worker, taken.exception()) for worker, taken in self._workers.values() if taken.done()]
        for _, error in ended:
            if error and not isinstance(error, CheckerLost):
                raise error
        return [worker for worker, error in ended if not error]

    def _fill(self) -> None:
        with self._lock:
            for place in () if self._closed.is_set() else find_places(on_gpus=self._on_gpus):
                if place not in self._workers or (self._workers[place][0].lost and place not in self._refused):
                    self._workers[place] = RemoteWorker(place, self._cluster.jobs), Future()
                    threading.Thread(target=self._occupy, args=self._workers[place], daemon=True).start()

    def _occupy(self, worker: RemoteWorker, taken: Future[None]) -> None:
        try:
            worker.occupy(self._cluster.device)
            taken.set_result(None)
        except Exception as error:
            taken.set_exception(error)

    def _follow(self, welcome: Callable[[RemoteWorker], None]) -> None:
        known = set(self.founders)

        def greet(worker: RemoteWorker, taken: Future[None]) -> None:
            try:
                taken.result()
                require_same_device(self.founders[0], worker)
                welcome(worker)
            except CheckerLost:
                pass  # the place is filled again
            except KernelgaugeError as error:
                self._cluster.warn(f"Left out: {error}")
                self._refused.add(worker.place)
                worker.leave()

        while not self._closed.is_set():
            for worker, taken in list(self._workers.values()):
                if worker not in known:
                    known.add(worker)
                    threading.Thread(target=greet, args=(worker, taken), daemon=True).start()
            self._closed.wait(_LOOK_EVERY_S)
            self._fill()


def require_same_device(first: RemoteWorker, other: RemoteWorker) -> None:
    if other.device != first.device:
        raise InputError(
            f"The node {other.place.host} has {other.device}, and {first.place.host} has {first.device}. "
            "Results of two devices are never pooled: start the nodes of one kind with `--num-gpus 0`."
        )
