"""What this machine has, and how to get what it lacks."""

import contextlib
import importlib.metadata
import platform
import subprocess
from collections.abc import Callable

from msgspec import Struct

from kernelgauge.base import cache
from kernelgauge.base.errors import UnsupportedError
from kernelgauge.build import nvrtc, runtime, toolchain
from kernelgauge.build.artifacts import EMULATOR
from kernelgauge.checking.sanitizer import find_tool
from kernelgauge.cli.output import print_rows
from kernelgauge.devices.choice import cuda_device_name, rocm_device_name
from kernelgauge.process.confined import ConfinedWorker, new_allowance
from kernelgauge.process.confinement.readable import Software
from kernelgauge.process.fork_server import Spawn
from kernelgauge.process.worker import ForkServer, search_path


class Finding(Struct):
    name: str
    found: bool
    detail: str


def examine() -> list[Finding]:
    probes: dict[str, Callable[[], str]] = {
        "torch": _torch,
        "C++ compiler": _compiler,
        "NVRTC": nvrtc.version,
        "CUDA headers": lambda: str(toolchain.cuda_include_folders()[0]),
        "device cpu": _emulator,
        "device cuda": cuda_device_name,
        "device rocm": _rocm,
        "confinement": _confinement,
        "load_inline fallback": _fallback,
        "compute-sanitizer": find_tool,
        "CUTLASS": _cutlass,
        "tvm-ffi": lambda: _optional("apache-tvm-ffi", "solutions that are bound with it", "tvm-ffi"),
        "Ray": lambda: _optional("ray", "--ray", "ray"),
        "cache": lambda: str(cache.root()),
    }
    findings = []
    for name, probe in probes.items():
        try:
            findings.append(Finding(name, True, probe()))
        except UnsupportedError as missing:
            findings.append(Finding(name, False, str(missing)))
    return findings


def print_findings(findings: list[Finding]) -> None:
    print_rows(
        [{"part": each.name, "found": "yes" if each.found else "no", "detail": each.detail} for each in findings]
    )


def _torch() -> str:
    try:
        return f"{importlib.metadata.version('torch')} on Python {platform.python_version()}"
    except importlib.metadata.PackageNotFoundError:
        raise UnsupportedError("Install it with: pip install torch") from None


def _optional(package: str, purpose: str, extra: str) -> str:
    try:
        return f"{importlib.metadata.version(package)}, for {purpose}"
    except importlib.metadata.PackageNotFoundError:
        raise UnsupportedError(
            f"Optional, for {purpose}. Install it with: pip install 'kernelgauge[{extra}]'"
        ) from None


def _compiler() -> str:
    version = subprocess.run([toolchain.compiler(), "--version"], capture_output=True, text=True, check=False).stdout
    return version.partition("\n")[0]


def _emulator() -> str:
    runtime.prepare(EMULATOR)
    return "the emulator is built and ready"


def _confinement() -> str:
    with contextlib.closing(ForkServer(confines=True)) as server:
        allowance = new_allowance(Software(search_path()).installed)
        with contextlib.closing(ConfinedWorker(server, Spawn("builtins:object", [], None), allowance)) as worker:
            found = worker.confine(lambda _: None)
    for warning in found.warnings:
        raise UnsupportedError(warning)
    return f"by {', '.join(found.mechanisms)}: a probe could reach none of its canary files, sockets or processes"


def _rocm() -> str:
    caveat = "This device has not run on AMD hardware."
    try:
        return f"{rocm_device_name()}. {caveat}"
    except UnsupportedError as missing:
        raise UnsupportedError(f"{missing} {caveat}") from None


def _fallback() -> str:
    try:
        return f"nvcc in {toolchain.cuda_toolkit()}, used on a GPU for what the fast build lacks"
    except UnsupportedError as missing:
        raise UnsupportedError(f"Optional, and only used on a GPU, for what the fast build lacks. {missing}") from None


def _cutlass() -> str:
    if folders := toolchain.cutlass_include_folders():
        return str(folders[0])
    raise UnsupportedError(
        "Optional, for solutions that include it. Install it with: pip install --no-deps nvidia-cutlass"
    )
