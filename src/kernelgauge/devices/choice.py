"""Which device a name stands for. Looking costs no import of torch."""

import ctypes
import glob
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from kernelgauge.base.errors import InputError, UnsupportedError
from kernelgauge.base.warning import warn_once
from kernelgauge.build import toolchain
from kernelgauge.devices.capabilities import EMULATED, Capabilities, of_a_gpu

if TYPE_CHECKING:
    from kernelgauge.devices.base import Device

DeviceKind = Literal["cuda", "rocm", "cpu"]
DeviceName = Literal["auto", DeviceKind]

_OLDEST_CUDA = (12, 8)  # the first whose runtime can load an image, by cudaLibraryLoadFromFile
_OLDEST_DRIVERS = {12: (12080, 570), 13: (13000, 580)}  # as cuDriverGetVersion says, and as NVIDIA numbers it
_NO_DEVICE = (34, 100)  # the toolkit's stub stands in for the driver; the driver finds no GPU


class UnusableGpuError(UnsupportedError):
    """The machine has a GPU, and something stands between it and us."""


def cuda_device_name() -> str:
    """Raises UnsupportedError with what stands between this machine and the `cuda` device, and the way out."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        if _has_nvidia_gpu():
            raise UnusableGpuError(
                "There is an NVIDIA GPU, but its driver's libcuda.so.1 can't be loaded. Check LD_LIBRARY_PATH."
            ) from None
        raise UnsupportedError(
            "No NVIDIA driver is installed. Without a GPU, --device cpu uses the emulator."
        ) from None
    name, version = ctypes.create_string_buffer(256), ctypes.c_int()
    if status := (
        driver.cuInit(0)
        or driver.cuDeviceGetName(name, len(name), 0)
        or driver.cuDriverGetVersion(ctypes.byref(version))
    ):
        error = UnusableGpuError if _has_nvidia_gpu() or status not in _NO_DEVICE else UnsupportedError
        raise error(f"The NVIDIA driver sees no GPU (CUDA error {status}). Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
    require_versions(version.value, toolchain.torch_build().get("cuda"))
    return name.value.decode()


def _has_nvidia_gpu() -> bool:
    """Even one that CUDA_VISIBLE_DEVICES hides, as Ray does from a worker that asked for none."""
    return bool(glob.glob("/dev/nvidia[0-9]*"))


def require_versions(driver: int, torch_cuda: str | None) -> None:
    """We compile and link with the CUDA that torch was built for."""
    major, minor = map(int, (torch_cuda or "0.0").split(".")[:2])
    if (major, minor) < _OLDEST_CUDA or major not in _OLDEST_DRIVERS:
        raise UnusableGpuError(
            "There is a GPU, but this torch is not built for CUDA 12.8, 12.9 or 13. Install one from pytorch.org."
        )
    oldest, release = _OLDEST_DRIVERS[major]
    if driver < oldest:
        other = ", or a torch for CUDA 12.8" * (driver >= _OLDEST_DRIVERS[12][0])
        raise UnusableGpuError(
            f"The NVIDIA driver is too old for torch's CUDA {torch_cuda}. Install version {release} or later{other}."
        )


def rocm_device_name() -> str:
    """As `cuda_device_name`, for the `rocm` device."""
    if not Path("/dev/kfd").exists():
        raise UnsupportedError("No AMD GPU driver is loaded. Without a GPU, --device cpu uses the emulator.")
    if "hip" not in toolchain.torch_build():
        raise UnusableGpuError(
            "There is an AMD GPU, but this torch is not built for ROCm. Install one from pytorch.org."
        )
    runtime, name = ctypes.CDLL(str(toolchain.rocm_library("amdhip64"))), ctypes.create_string_buffer(256)
    if runtime.hipInit(0) or runtime.hipDeviceGetName(name, len(name), 0):
        raise UnusableGpuError("ROCm sees no GPU. Check rocminfo and HIP_VISIBLE_DEVICES.")
    return name.value.decode()


# Each gives its device's name, or raises UnsupportedError. `auto` takes the first that works.
PROBES: dict[DeviceKind, Callable[[], str]] = {
    "cuda": cuda_device_name,
    "rocm": rocm_device_name,
    "cpu": lambda: "emulator",
}

CAPABILITIES: dict[DeviceKind, Capabilities] = {
    "cuda": of_a_gpu(has_sanitizer=True),
    "rocm": of_a_gpu(has_sanitizer=False),
    "cpu": EMULATED,
}


def choose_device(name: DeviceName) -> DeviceKind:
    """A device that is named never gives way to another. `auto` says why, if it passes over a GPU."""
    kind, obstacle = _find(name)
    if obstacle:
        warn_once(f"EMULATING, so nothing is timed. {obstacle} To emulate without this warning, name the device cpu.")
    return kind


def gpu_kind() -> DeviceKind:
    """What this torch calls `cuda`."""
    return "rocm" if "hip" in toolchain.torch_build() else "cuda"


def choose_for_rewards(name: DeviceName) -> DeviceKind:
    """The emulator gives every right kernel one score, and a training run would learn nothing of speed."""
    kind, obstacle = _find(name)
    if obstacle:
        raise UnusableGpuError(f"{obstacle} To give rewards on the emulator, which times nothing, name the device cpu.")
    if kind == "cpu":
        accept_emulation(name, "this machine")
    return kind


def accept_emulation(name: DeviceName, where: str) -> None:
    """For rewards."""
    if name not in ("auto", "cpu"):
        raise UnsupportedError(f"The device {name} was asked for, and {where} emulates. Give it a GPU.")
    if name == "auto":
        warn_once(
            f"EMULATING: {where} has no GPU in use, so nothing is timed, and all right kernels get the same score. "
            "To emulate without this warning, name the device cpu."
        )


def _find(name: DeviceName) -> tuple[DeviceKind, UnusableGpuError | None]:
    if name not in (names := get_args(DeviceName)):
        raise InputError(f"There is no device {name!r}. Choose {', '.join(names[:-1])} or {names[-1]}.")
    obstacle = None
    for kind, probe in PROBES.items():
        if name in (kind, "auto"):
            try:
                probe()
                return kind, obstacle if kind == "cpu" else None
            except UnsupportedError as error:
                if name == kind:
                    raise
                obstacle = obstacle or (error if isinstance(error, UnusableGpuError) else None)
    return "cpu", obstacle


def open_device(kind: DeviceKind) -> "Device":
    from kernelgauge.compat.dropout import switch_dropout_off
    from kernelgauge.devices.cuda import Cuda
    from kernelgauge.devices.emulator import Emulator

    switch_dropout_off()
    return Emulator() if kind == "cpu" else Cuda()
