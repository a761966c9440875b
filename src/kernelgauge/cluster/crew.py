"""Keep a seat in every place of a cluster, while nodes come and go."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass

from kernelgauge.cluster.connection import Place, connect, find_places, uses_gpus
from kernelgauge.cluster.seat import Seat
from kernelgauge.devices.choice import DeviceName
from kernelgauge.errors import InputError, KernelgaugeError, NoAnswerError
from kernelgauge.gym.checkers import CheckerLost

_WAIT_FOR_ALL_S, _WAIT_FOR_ONE_S = 30, 120
_LOOK_EVERY_S = 2


@dataclass(frozen=True)
class Cluster:
    """What the user asked for."""

    address: str
    device: DeviceName
    jobs: int | None  # for each place
    warn: Callable[[str], None]


class Crew:
    """A place that can't be used is refused at the start, and later is left out with a warning."""

    def __init__(self, cluster: Cluster) -> None:
        connect(cluster.address)
        self._cluster, self._on_gpus = cluster, uses_gpus(cluster.device)
        self._seats: dict[Place, tuple[Seat, Future[None]]] = {}
        self._refused: set[Place] = set()
        self._closed = threading.Event()
        self._lock = threading.Lock()
        try:
            self.founders = self._gather()
        except BaseException:
            self.close()
            raise

    def follow(self, welcome: Callable[[Seat], None]) -> None:
        """From now on, `welcome` gets each seat that is not among the founders, on a thread of its own."""
        threading.Thread(target=self._follow, args=[welcome], daemon=True).start()

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            for seat, _ in self._seats.values():
                seat.leave()

    def _gather(self) -> list[Seat]:
        self._fill()
        if not self._seats:
            raise InputError("The Ray cluster has no node with a core to use. Add one with `ray start --address`.")
        deadline = time.monotonic() + _WAIT_FOR_ONE_S
        wait([taken for _, taken in self._seats.values()], _WAIT_FOR_ALL_S)
        while not (founders := self._ready()) and time.monotonic() < deadline:
            time.sleep(_LOOK_EVERY_S)
            self._fill()
        if not founders:
            raise NoAnswerError(
                f"No {'GPU' if self._on_gpus else 'node'} of the Ray cluster came free within {_WAIT_FOR_ONE_S} s. "
                "`ray status` shows what is in use. On the emulator, a lower --jobs asks for fewer cores."
            )
        for seat in founders:
            require_same_device(founders[0], seat)
        if late := len(self._seats) - len(founders):
            self._cluster.warn(f"{late} of {len(self._seats)} places on the cluster are busy. Each joins when it can.")
        return founders

    def _ready(self) -> list[Seat]:
        ended = [(seat, taken.exception()) for seat, taken in self._seats.values() if taken.done()]
        for _, error in ended:
            if error and not isinstance(error, CheckerLost):
                raise error
        return [seat for seat, error in ended if not error]

    def _fill(self) -> None:
        with self._lock:
            for place in () if self._closed.is_set() else find_places(on_gpus=self._on_gpus):
                if place not in self._seats or (self._seats[place][0].lost and place not in self._refused):
                    self._seats[place] = Seat(place, self._cluster.jobs), Future()
                    threading.Thread(target=self._occupy, args=self._seats[place], daemon=True).start()

    def _occupy(self, seat: Seat, taken: Future[None]) -> None:
        try:
            seat.occupy(self._cluster.device)
            taken.set_result(None)
        except Exception as error:
            taken.set_exception(error)

    def _follow(self, welcome: Callable[[Seat], None]) -> None:
        known = set(self.founders)

        def greet(seat: Seat, taken: Future[None]) -> None:
            try:
                taken.result()
                require_same_device(self.founders[0], seat)
                welcome(seat)
            except CheckerLost:
                pass  # the place is filled again
            except KernelgaugeError as error:
                self._cluster.warn(f"Left out: {error}")
                self._refused.add(seat.place)
                seat.leave()

        while not self._closed.is_set():
            for seat, taken in list(self._seats.values()):
                if seat not in known:
                    known.add(seat)
                    threading.Thread(target=greet, args=(seat, taken), daemon=True).start()
            self._closed.wait(_LOOK_EVERY_S)
            self._fill()


def require_same_device(first: Seat, other: Seat) -> None:
    if other.device != first.device:
        raise InputError(
            f"The node {other.place.host} has {other.device}, and {first.place.host} has {first.device}. "
            "Results of two devices are never pooled: start the nodes of one kind with `--num-gpus 0`."
        )
