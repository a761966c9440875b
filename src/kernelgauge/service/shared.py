"""The checker that a trainer's process keeps for all its environments and rewards."""

import contextlib
import fcntl
from collections.abc import Iterator

from kernelgauge.base import cache
from kernelgauge.base.keeping import kept
from kernelgauge.checking.result import Result
from kernelgauge.devices.choice import DeviceKind, DeviceName, choose_device
from kernelgauge.process.machine import usable_cores
from kernelgauge.service.checker import Checker, Submission
from kernelgauge.service.local import LocalChecker
from kernelgauge.service.pool import CheckerPool
from kernelgauge.service.remote import RemoteChecker


def shared_checker(server: str | None, device: DeviceName) -> Checker:
    return _local(choose_device(device)) if server is None else _remote(str(server))


@contextlib.contextmanager
def gpu_turn() -> Iterator[None]:
    """One holder at a time, among all threads and processes that share the cache. The system frees it on a kill."""
    with (cache.root() / "gpu.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # closing would not, if a trainer forked meanwhile


_remote = kept(RemoteChecker)


@kept
def _local(kind: DeviceKind) -> Checker:
    if kind == "cpu":
        return CheckerPool([LocalChecker(kind, usable_cores())])
    with gpu_turn():  # starting measures the bandwidth
        return _TakingTurns(kind, 1)


class _TakingTurns(LocalChecker):
    """A trainer has many reward processes, and two that timed at once would both be wrong."""

    def check(self, submission: Submission) -> Result:
        with gpu_turn():
            return super().check(submission)
