"""Which device a name stands for. Looking costs no import of torch."""

import ctypes
import importlib.util
import re
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from kernelgauge.errors import InputError, UnsupportedError

if TYPE_CHECKING:
    from kernelgauge.devices.base import Device

DeviceKind = Literal["cuda", "cpu"]
DeviceName = Literal["auto", "cuda", "rocm", "cpu"]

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
    spec = importlib.util.find_spec("torch")
    build = Path(spec.origin).with_name("version.py").read_text() if spec and spec.origin else ""
    if not re.search(r"^cuda\b.*= *['\"]13\.", build, re.MULTILINE):
        raise UnsupportedError("There is a GPU, but this torch is not built for CUDA 13. Install one from pytorch.org.")
    return name.value.decode()


def choose_device(name: DeviceName) -> DeviceKind:
    if name == "rocm":
        raise UnsupportedError("There is no ROCm device in this release. Use --device cuda, or cpu for the emulator.")
    if name not in ("auto", "cuda", "cpu"):
        raise InputError(f"There is no device {name!r}. Choose auto, cuda or cpu.")
    if name == "cpu":
        return "cpu"
    try:
        cuda_device_name()
    except UnsupportedError:
        if name == "cuda":
            raise
        return "cpu"
    return "cuda"


def open_device(kind: DeviceKind) -> "Device":
    from kernelgauge.devices.cuda import Cuda
    from kernelgauge.devices.emulator import Emulator
    from kernelgauge.problem.instance import switch_dropout_off

    switch_dropout_off()
    return Cuda() if kind == "cuda" else Emulator()
