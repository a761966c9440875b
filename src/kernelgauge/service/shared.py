"""The checker that a caller's process keeps warm, for all its checks, environments and rewards."""

from kernelgauge.base.keeping import kept
from kernelgauge.devices.choice import DeviceName, choose_device, choose_for_rewards
from kernelgauge.service.checker import Checker
from kernelgauge.service.local import one_device
from kernelgauge.service.remote import RemoteChecker
from kernelgauge.service.resident import ResidentChecker


def shared_checker(server: str | None, device: DeviceName, gpu: int = 0) -> Checker:
    return _local(choose_device(device), gpu) if server is None else _remote(str(server), device)


def reward_checker(server: str | None, device: DeviceName, gpu: int = 0) -> Checker:
    """Other processes find the same one. It emulates only if it is told to, or there is no GPU at all."""
    return _resident(choose_for_rewards(device), gpu) if server is None else _remote(str(server), device)


_local, _remote, _resident = kept(one_device), kept(RemoteChecker), kept(ResidentChecker)
