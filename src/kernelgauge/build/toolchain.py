"""Find the C++ compiler and CUDA's headers and libraries, and run the compiler."""

import functools
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from kernelgauge.base.cache import digest
from kernelgauge.base.errors import UnsupportedError
from kernelgauge.base.signals import signal_group

NATIVE = Path(__file__).parent / "native"
COMPILER_HINT = "Install one (on Debian or Ubuntu: apt install g++), or name yours in the variable CXX."
_WHEELS = {
    13: ["nvidia/cu13"],
    12: [f"nvidia/{name}" for name in ("cuda_runtime", "cuda_nvrtc", "cuda_nvcc", "cuda_cccl", "cublas", "curand")],
}
# `load_inline` gives these to nvcc, and to no other compiler. They decide which half-precision expressions compile.
TORCH_DEFINES = [
    f"__CUDA_NO_{name}__" for name in ("HALF_OPERATORS", "HALF_CONVERSIONS", "HALF2_OPERATORS", "BFLOAT16_CONVERSIONS")
]
COMPILE_TIMEOUT_S = 120
_COMPILER_MEMORY_KIB = 4 * 2**20
_MAX_LOG_BYTES = 64 * 1024
# Its standard input ends when this process does, however it does. Then the compiler is killed, with its own children.
_SUPERVISOR = f"""
ulimit -v {_COMPILER_MEMORY_KIB}; ulimit -t {COMPILE_TIMEOUT_S}; exec 3<&0 </dev/null
(read -r _ <&3; kill -KILL 0) 2>/dev/null &
"$@"; status=$?
kill -KILL $!; wait 2>/dev/null; exit $status
"""
_KILLED_CHILD = re.compile(r"^\S+: (fatal )?error: (Killed signal|ld terminated with signal 9|unable .*: Killed)", re.M)
_running: set[int] = set()


class CompileError(Exception):
    """A compiler refused. Whose fault that is, `diagnosis` decides."""

    def __init__(self, stage: str, log: str) -> None:
        super().__init__(log)
        self.stage = stage  # "split", "host", "link", "device", "hiprtc" or "emulator"
        self.log = log


@functools.cache
def compiler() -> str:
    named = os.environ.get("CXX")
    for name in [named] if named else ["g++", "clang++", "c++"]:
        if found := shutil.which(name):
            return found
    missing = f"The C++ compiler {named} (from CXX) was not found." if named else "No C++ compiler was found."
    raise UnsupportedError(f"{missing} {COMPILER_HINT}")


@functools.cache
def torch_build() -> dict[str, str]:
    """The versions of `cuda` or `hip` that torch was built for, read without importing it."""
    spec = importlib.util.find_spec("torch")
    text = Path(spec.origin).with_name("version.py").read_text() if spec and spec.origin else ""
    return dict(re.findall(r"^(cuda|hip)\b.*= *['\"](\d[\w.-]*)", text, re.MULTILINE))


@functools.cache
def cuda_major() -> int:
    """torch's, since its driver can run no newer code. With a torch for the CPU, that of the first wheels found."""
    if version := torch_build().get("cuda"):
        return int(version.partition(".")[0])
    found = (major for folder in sys.path for major, names in _WHEELS.items() if Path(folder, names[0]).is_dir())
    return next(found, 13)


@functools.cache
def _cuda_roots() -> list[Path]:
    """The wheels of torch's CUDA first. It brings no crt/ or CUB for CUDA 12, so the others may have to supply them."""
    names = [*_WHEELS.get(cuda_major(), []), "nvidia/cudnn"]
    roots = [Path(folder, name) for name in names for folder in sys.path]
    if cuda_major() == 12:
        roots += [Path(folder, name) for name in ("triton/backends/nvidia", *_WHEELS[13]) for folder in sys.path]
    system = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    return [root for root in dict.fromkeys([*roots, Path(system)]) if root.is_dir()]


@functools.cache
def cuda_include_folders() -> list[Path]:
    folders = [root / name for root in _cuda_roots() for name in ("include", "include/cccl") if (root / name).is_dir()]
    for header in ("cuda_runtime.h", "crt/host_config.h"):
        if not any((folder / header).exists() for folder in folders):
            raise UnsupportedError(f"CUDA's headers were not found ({header} is missing). {_cuda_hint()}")
    return folders


def _cuda_hint() -> str:
    wheels = "kernelgauge[cu12]" if cuda_major() == 12 else "cuda-toolkit[nvrtc,cudart,cccl,crt]==13.0.*"
    return f"Install them with: pip install '{wheels}'"


def cuda_toolkit() -> Path:
    """The folder that holds bin/nvcc. A solution may have named its author's in CUDA_HOME."""
    on_path = Path(found).resolve().parents[1] if (found := shutil.which("nvcc")) else None
    homes = [Path(each) for each in (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), on_path) if each]
    homes = [home for home in [*homes, Path("/usr/local/cuda")] if (home / "bin/nvcc").is_file()]
    if not homes:
        raise UnsupportedError("The real build needs nvcc: install NVIDIA's CUDA toolkit")
    # The nvcc on PATH may be a script that runs the toolkit's.
    return next((home for home in homes if (home / "include/cuda_runtime.h").is_file()), homes[0])


def cutlass_include_folders() -> list[Path]:
    """Empty if CUTLASS's headers aren't installed."""
    named = [Path(folder) for name in ("CUTLASS_PATH", "CUTLASS_DIR") if (folder := os.environ.get(name))]
    for root in [*named, *(Path(folder, "cutlass_library/source") for folder in sys.path)]:
        if (root / "include/cutlass/cutlass.h").is_file():
            return [root / "include", root / "tools/util/include"]
    return []


def cuda_include_flags() -> list[str]:
    return [f"-I{folder}" for folder in cuda_include_folders()]


def cuda_library(name: str) -> Path:
    version = "" if name == "cudnn" else cuda_major()  # cuDNN has numbers of its own
    for root in _cuda_roots():
        if found := sorted(root.glob(f"lib*/lib{name}.so.{version}*")):
            return found[0]
    raise UnsupportedError(f"CUDA's library lib{name} was not found. {_cuda_hint()}")


def rocm_library(name: str) -> Path:
    """PyTorch's own copy first: its streams and memory mean nothing to another."""
    folders = [Path(folder, package, "lib") for package in ("torch", "_rocm_sdk_core") for folder in sys.path]
    for folder in [*folders, Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "lib")]:
        if found := sorted(folder.glob(f"lib{name}.so*")):
            return found[0]
    raise UnsupportedError(f"ROCm's library lib{name} was not found. Install PyTorch's ROCm build, or set ROCM_PATH.")


@functools.cache
def torch_include_folders() -> list[Path]:
    """PyTorch's real headers. They are never compiled, only asked what exists."""
    spec = importlib.util.find_spec("torch")
    include = Path(spec.origin).parent / "include" if spec and spec.origin else None
    return [include, include / "torch/csrc/api/include"] if include else []


@functools.cache
def fingerprint() -> str:
    """Changes whenever the same source could build differently: our code, the compiler, CUDA."""
    ours = sorted(path for path in NATIVE.parent.rglob("*") if path.suffix in (".py", ".h", ".cpp", ".map"))
    theirs = [Path(compiler()).resolve(), *(folder / "cuda_runtime_api.h" for folder in cuda_include_folders())]
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in theirs if path.exists()]
    return digest(b"".join(path.read_bytes() for path in ours) + repr([NATIVE, stamps]).encode())


def preprocessor_flags(flags: Iterable[str]) -> list[str]:
    """The solution's flags that change what its source means. Tuning flags are ours to choose."""
    return [flag for flag in flags if flag.startswith(("-D", "-U", "-I", "-std=c++20")) and len(flag) > 2]


def standard_in(flags: Iterable[str]) -> str:
    return "c++20" if "-std=c++20" in flags else "c++17"


def run_compiler(stage: str, arguments: Iterable[str | Path], folder: Path) -> None:
    """Run in `folder`, with its temporary files there too, under limits: the source may be hostile."""
    command = ["/bin/sh", "-c", _SUPERVISOR, "sh", compiler(), "-w", *map(str, arguments)]
    environment = {**os.environ, "LC_ALL": "C", "TMPDIR": str(folder)}
    watched, held = os.pipe()
    with (
        open(watched, "rb") as lifeline,
        open(held, "wb"),
        subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=lifeline,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as process,
    ):
        _running.add(process.pid)
        try:
            log = process.communicate(timeout=COMPILE_TIMEOUT_S)[1][:_MAX_LOG_BYTES].decode(errors="replace")
        except BaseException as error:
            signal_group(process.pid)
            if isinstance(error, subprocess.TimeoutExpired):
                raise CompileError(stage, f"error: the compiler took more than {COMPILE_TIMEOUT_S} s") from None
            raise
        finally:
            _running.discard(process.pid)
    if "No space left on device" in log:
        raise UnsupportedError(f"The disk that holds {folder.parent.parent} is full. Free some space.")
    # No fault of the source's. The shell passes on a signal that ended the compiler as 128 and its number.
    if process.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL) or _KILLED_CHILD.search(log):
        raise UnsupportedError("the compiler was killed, perhaps for want of memory", cause="killed")
    if process.returncode:
        raise CompileError(stage, log or f"error: the compiler exited with status {process.returncode}")


def stop_compilers() -> None:
    """Those that any thread of this process waits for."""
    for group in _running.copy():
        signal_group(group)
