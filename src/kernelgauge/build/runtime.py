"""Our own native code, compiled once for each machine: precompiled headers, the bridge to Python, the emulator."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from kernelgauge.base import cache
from kernelgauge.base.errors import UnsupportedError
from kernelgauge.build import toolchain
from kernelgauge.build.artifacts import Target
from kernelgauge.build.toolchain import NATIVE, CompileError

_COMMON = ["-std=c++17", "-fPIC", "-pipe", "-fno-strict-aliasing"]
# Wrapping arithmetic and unfused products: a kernel's result must not depend on the host's processor or its optimiser.
_SIMT = [*_COMMON, "-O1", "-fwrapv", "-ffp-contract=off", "-fno-math-errno", "-fno-exceptions", "-fno-rtti"]
_SIMT += ["-fno-threadsafe-statics", "-fvisibility=hidden", "-fno-asynchronous-unwind-tables"]


def host_flags(standard: str = "c++17") -> list[str]:
    flags = [*_COMMON, f"-std={standard}", "-O0", *toolchain.cuda_include_flags()]
    return _with_header(NATIVE / "host/extension.h", flags)


def simt_flags() -> list[str]:
    return _with_header(NATIVE / "simt/simt.h", _SIMT)


def cuda_runtime(target: Target) -> Path:
    """The library that supplies cudaLaunchKernel and the rest."""
    if target.kind == "cuda":
        return toolchain.cuda_library("cudart")
    exports = ["-Xlinker", f"--version-script={NATIVE / 'emulator/exports.map'}"]
    if target.kind == "rocm":
        amd = toolchain.rocm_library("amdhip64")
        return _library(
            "libkg_rocm.so", "rocm", [*exports, str(amd), "-Wl,-z,defs", "-Xlinker", f"-rpath={amd.parent}"]
        )
    return _library("libkg_emulator.so", "emulator", exports)


def bridge(target: Target) -> Path:
    """What native/host/extension.h declares and doesn't define."""
    return _library(f"libkg_bridge_{target.kind}.so", "host", [str(cuda_runtime(target))])


def prepare(target: Target) -> None:
    """Build all of it, side by side, so that a first solution doesn't wait for one piece after another."""
    with ThreadPoolExecutor() as pool:
        steps: list[Future[object]] = [
            pool.submit(host_flags),
            pool.submit(_objects, "host"),
            pool.submit(bridge, target),
        ]
        if target.kind == "emulator":
            steps.append(pool.submit(simt_flags))
        try:
            for step in steps:
                step.result()
        except KeyboardInterrupt:
            while wait(steps, 0.05).not_done:
                toolchain.stop_compilers()
            raise


def _compile(arguments: list[str | Path], folder: Path) -> None:
    try:
        toolchain.run_compiler("runtime", arguments, folder)
    except CompileError as error:
        first = next((line for line in error.log.splitlines() if "error" in line), error.log[:200])
        raise UnsupportedError(
            f"{toolchain.compiler()} can't compile kernelgauge's own C++17 ({first}). {toolchain.COMPILER_HINT}"
        ) from None


def _with_header(header: Path, flags: list[str]) -> list[str]:
    def produce(folder: Path) -> None:
        _compile([*flags, "-x", "c++-header", header, "-o", "prelude.h.gch"], folder)
        # Read only if the compiler finds that the precompiled one doesn't fit.
        (folder / "prelude.h").write_text(f'#include "{header}"\n')

    return [
        *flags,
        "-include",
        str(cache.entry("header", [toolchain.fingerprint(), header.name, flags], produce) / "prelude.h"),
    ]


def _objects(part: str) -> list[Path]:
    def produce(folder: Path) -> None:
        flags = [*_COMMON, "-O1", *toolchain.cuda_include_flags(), "-c"]
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda source: _compile([*flags, source], folder), (NATIVE / part).glob("*.cpp")))

    return sorted(cache.entry("runtime", [toolchain.fingerprint(), part], produce).glob("*.o"))


def _library(name: str, part: str, link_flags: list[str]) -> Path:
    def produce(folder: Path) -> None:
        _compile(["-shared", f"-Wl,-soname,{name}", *_objects(part), *link_flags, "-ldl", "-o", name], folder)

    return cache.entry("runtime", [toolchain.fingerprint(), name, link_flags], produce) / name
