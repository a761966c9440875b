"""Which device a name stands for. Looking costs no import of torch."""

import ctypes
import importlib.util
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from kernelgauge.base.errors import InputError, UnsupportedError
from kernelgauge.build import toolchain
from kernelgauge.devices.capabilities import EMULATED, Capabilities, of_a_gpu

if TYPE_CHECKING:
    from kernelgauge.devices.base import Device

DeviceKind = Literal["cuda", "rocm", "cpu"]
DeviceName = Literal["auto", DeviceKind]

_OLDEST_DRIVER = 13000  # the runtime that we link to is CUDA 13's


def cuda_device_name() -> str:
    """Raises UnsupportedError with what stands between this machine and the `cuda` device, and the way out."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise UnsupportedError(
            "No NVIDIA driver is installed. Without a GPU, --device cpu uses the emulator."
        ) from None
    name, version = ctypes.create_string_buffer(256), ctypes.c_int()
    if (
        driver.cuInit(0)
        or driver.cuDeviceGetName(name, len(name), 0)
        or driver.cuDriverGetVersion(ctypes.byref(version))
    ):
        raise UnsupportedError("The NVIDIA driver sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
    if version.value < _OLDEST_DRIVER:
        raise UnsupportedError("The NVIDIA driver is older than CUDA 13. Install version 580 or later.")
    if not re.search(r"^cuda\b.*= *['\"]13\.", _torch_build(), re.MULTILINE):
        raise UnsupportedError("There is a GPU, but this torch is not built for CUDA 13. Install one from pytorch.org.")
    return name.value.decode()


def rocm_device_name() -> str:
    """As `cuda_device_name`, for the `rocm` device."""
    if not Path("/dev/kfd").exists():
        raise UnsupportedError("No AMD GPU driver is loaded. Without a GPU, --device cpu uses the emulator.")
    if not re.search(r"^hip\b.*= *['\"]\d", _torch_build(), re.MULTILINE):
        raise UnsupportedError("This torch is not built for ROCm. Install one from pytorch.org.")
    runtime, name = ctypes.CDLL(str(toolchain.rocm_library("amdhip64"))), ctypes.create_string_buffer(256)
    if runtime.hipInit(0) or runtime.hipDeviceGetName(name, len(name), 0):
        raise UnsupportedError("ROCm sees no GPU. Check rocminfo and HIP_VISIBLE_DEVICES.")
    return name.value.decode()


def _torch_build() -> str:
    spec = importlib.util.find_spec("torch")
    return Path(spec.origin).with_name("version.py").read_text() if spec and spec.origin else ""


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
    if name not in (names := get_args(DeviceName)):
        raise InputError(f"There is no device {name!r}. Choose {', '.join(names[:-1])} or {names[-1]}.")
    for kind, probe in PROBES.items():
        if name in (kind, "auto"):
            try:
                probe()
                return kind
            except UnsupportedError:
                if name == kind:
                    raise
    return "cpu"


def open_device(kind: DeviceKind) -> "Device":
    from kernelgauge.compat.dropout import switch_dropout_off
    from kernelgauge.devices.cuda import Cuda
    from kernelgauge.devices.emulator import Emulator

    switch_dropout_off()
    return Emulator() if kind == "cpu" else Cuda()
