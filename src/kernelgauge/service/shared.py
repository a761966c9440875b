"""The checker that a caller's process keeps warm, for all its checks, environments and rewards."""

from kernelgauge.base.keeping import kept
from kernelgauge.devices.choice import DeviceKind, DeviceName, choose_device, choose_for_rewards
from kernelgauge.service.checker import Checker
from kernelgauge.service.local import LocalChecker, default_jobs
from kernelgauge.service.pool import CheckerPool
from kernelgauge.service.remote import RemoteChecker


def shared_checker(server: str | None, device: DeviceName, gpu: int = 0) -> Checker:
    return _local(choose_device(device), gpu) if server is None else _remote(str(server), device)


def reward_checker(server: str | None, device: DeviceName, gpu: int = 0) -> Checker:
    """It emulates only if it is told to, or there is no GPU at all."""
    return shared_checker(server, choose_for_rewards(device) if server is None else device, gpu)


_remote = kept(RemoteChecker)


@kept
def _local(kind: DeviceKind, gpu: int) -> Checker:
    return CheckerPool([LocalChecker(kind, default_jobs(kind), gpu)])
