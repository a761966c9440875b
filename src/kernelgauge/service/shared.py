"""The checker that a caller's process keeps warm, for all its checks, environments and rewards."""

from kernelgauge.base.keeping import kept
from kernelgauge.devices.choice import DeviceKind, DeviceName, choose_device, choose_for_rewards
from kernelgauge.service.checker import Checker
from kernelgauge.service.local import LocalChecker, default_jobs
from kernelgauge.service.pool import CheckerPool
from kernelgauge.service.remote import RemoteChecker
from kernelgauge.service.resident import ResidentChecker


def shared_checker(server: str | None, device: DeviceName, gpu: int = 0) -> Checker:
    return _local(choose_device(device), gpu) if server is None else _remote(str(server), device)


def reward_checker(server: str | None, device: DeviceName, gpu: int = 0) -> Checker:
    """Other processes find the same one. It emulates only if it is told to, or there is no GPU at all."""
    return _resident(choose_for_rewards(device), gpu) if server is None else _remote(str(server), device)


_remote, _resident = kept(RemoteChecker), kept(ResidentChecker)


@kept
def _local(kind: DeviceKind, gpu: int) -> Checker:
    return CheckerPool([LocalChecker(kind, default_jobs(kind), gpu)])
