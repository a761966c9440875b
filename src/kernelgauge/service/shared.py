"""The checker that a caller's process keeps warm, for all its checks, environments and rewards."""

from kernelgauge.base.keeping import kept
from kernelgauge.devices.choice import DeviceKind, DeviceName, choose_device
from kernelgauge.service.checker import Checker
from kernelgauge.service.local import LocalChecker, default_jobs
from kernelgauge.service.pool import CheckerPool
from kernelgauge.service.remote import RemoteChecker


def shared_checker(server: str | None, device: DeviceName, gpu: int = 0) -> Checker:
    return _local(choose_device(device), gpu) if server is None else _remote(str(server))


_remote = kept(RemoteChecker)


@kept
def _local(kind: DeviceKind, gpu: int) -> Checker:
    return CheckerPool([LocalChecker(kind, default_jobs(kind), gpu)])
