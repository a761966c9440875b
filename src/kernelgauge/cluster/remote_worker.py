"""A place on the cluster, with our actor in it."""

from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from kernelgauge.base.errors import InputError, KernelgaugeError, UnsupportedError, summarise
from kernelgauge.cluster.connection import Place
from kernelgauge.cluster.node import Node
from kernelgauge.cluster.release import release_finder
from kernelgauge.devices.choice import DeviceName
from kernelgauge.service.checker import CheckerLost

_RELEASE = release_finder()()


class RemoteWorker:
    """Safe to share between threads. Once it has raised CheckerLost, it is of no more use."""

    device = ""

    def __init__(self, place: Place, jobs: int | None) -> None:
        self.place, self.jobs, self.lost = place, jobs or place.cores, False
        self._actor: Any = None

    def occupy(self, device: DeviceName) -> None:
        """Waits until Ray has the GPU, or the cores, free."""
        place = self.place
        here = {"scheduling_strategy": NodeAffinitySchedulingStrategy(place.node_id, soft=False), "num_cpus": 0}
        theirs = self._get(ray.remote(max_retries=0, **here)(release_finder()).remote())
        if theirs != _RELEASE:
            raise InputError(f"The node {place.host} has {theirs}, and this is {_RELEASE}. Install the same on both.")
        reserved = {"num_cpus": min(self.jobs, place.cores)} if place.gpu is None else {"num_gpus": 1}
        self._actor = ray.remote(max_concurrency=self.jobs + 1, **(here | reserved))(Node).remote()
        try:
            self.device = self.call("settle", "cpu" if place.gpu is None else device)
        except UnsupportedError as error:
            raise UnsupportedError(f"The node {place.host} can't be used. {error}") from None

    def call(self, method: str, *arguments: object) -> Any:
        if self.lost:
            raise CheckerLost(f"A worker on {self.place.host} was lost.")
        return self._get(getattr(self._actor, method).remote(*arguments))

    def ping(self) -> None:
        """Before a job, so that it is not blamed for a worker that was gone already."""
        try:
            self.call("ping")
        except CheckerLost as lost:
            lost.while_idle = True
            raise

    def leave(self) -> None:
        """Its workers end with it."""
        self.lost = True
        if self._actor and ray.is_initialized():
            ray.kill(self._actor)

    def _get(self, promise: Any) -> Any:
        try:
            return ray.get(promise)
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, KernelgaugeError):
                raise error.cause from None
            raise UnsupportedError(f"kernelgauge failed on {self.place.host} ({summarise(error.cause)}).") from None
        except ray.exceptions.RayError as error:
            self.leave()  # one that is only out of reach must not go on using its GPU
            raise CheckerLost(f"A worker on {self.place.host} was lost ({type(error).__name__}).") from None
