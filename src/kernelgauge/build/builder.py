"""The fast build: one extension in, a host library and a device image out."""

import functools
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path

import msgspec

from kernelgauge.base import cache
from kernelgauge.base.errors import BuildError, UnsupportedError
from kernelgauge.build import hip, runtime, syntax, toolchain
from kernelgauge.build.artifacts import Built, Extension, Host, Image, Target
from kernelgauge.build.cubin import build_cubin
from kernelgauge.build.device_part import device_part
from kernelgauge.build.diagnosis import diagnose
from kernelgauge.build.host import build_host
from kernelgauge.build.simt import build_emulated
from kernelgauge.build.toolchain import CompileError
from kernelgauge.build.unit import Unit

_DEEPEST_BRACKETS = 1000  # clang's own limit is 256. g++ has none, and can take minutes to fail.

_prepare = functools.cache(runtime.prepare)


def build(extension: Extension, target: Target) -> Built:
    """Raises BuildError for the solution's own mistake, and UnsupportedError for what may be our gap."""
    try:
        return compile_extension(extension, target)
    except CompileError as error:
        raise diagnose(error, extension) from None


def compile_extension(extension: Extension, target: Target) -> Built:
    """As `build`, but with the compiler's refusal undiagnosed: a CompileError."""

    def produce(folder: Path) -> None:
        (folder / "built.json").write_bytes(msgspec.json.encode(_compile(extension, target)))

    key = [toolchain.fingerprint(), str(cache.root()), extension, target]
    built = msgspec.json.decode((cache.entry("built", key, produce) / "built.json").read_bytes(), type=Built)
    if all(cache.is_whole(Path(part.path).parent) for part in (built.host, built.image)):
        return built
    return _compile(extension, target)


def _compile(extension: Extension, target: Target) -> Built:
    if extension.functions is None and "PYBIND11_MODULE" not in extension.cpp + extension.cuda:
        raise UnsupportedError("the fast build needs `functions` or a PYBIND11_MODULE")
    _prepare(target)
    if extension.language == "hip":
        extension = hip.as_cuda(extension, target.lanes)
    _refuse_deep_nesting(extension.cuda + extension.cpp)
    unit = Unit(extension.cuda)
    host = build_host(extension, unit, target)
    return Built(host, _image(device_part(unit, host.kernels.values()), host, extension.cuda_flags, target))


def _refuse_deep_nesting(source: str) -> None:
    brackets = re.findall(rb"[][(){}]", syntax.code_only(source.encode(errors="replace")))
    if (depth := max(accumulate(1 if each in b"([{" else -1 for each in brackets), default=0)) > _DEEPEST_BRACKETS:
        raise BuildError(f"Its brackets nest {depth:,} deep, and the limit is {_DEEPEST_BRACKETS:,}. Split that code.")


def _image(source: str, host: Host, flags: tuple[str, ...], target: Target) -> Image:
    if target.kind != "emulator":
        return build_cubin(source, host.kernels, flags, target)
    with ThreadPoolExecutor() as pool:
        emulated = pool.submit(build_emulated, source, host.kernels, flags, keeps_loads=target.keeps_loads)
        # NVRTC speaks first: it knows what is valid CUDA, and its machine code tells which mutants are the same.
        cubin = build_cubin(source, host.kernels, flags, target)
        return msgspec.structs.replace(emulated.result(), digest=cubin.digest)
