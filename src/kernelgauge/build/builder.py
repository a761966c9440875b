"""The fast build: one extension in, a host library and a device image out."""

import functools
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path

import msgspec

from kernelgauge.base import cache
from kernelgauge.base.errors import BuildError, UnsupportedError
from kernelgauge.build import flags, hip, includes, runtime, syntax, toolchain
from kernelgauge.build.artifacts import Built, Extension, Host, Image, Target
from kernelgauge.build.cubin import build_cubin
from kernelgauge.build.device_part import device_part
from kernelgauge.build.diagnosis import diagnose
from kernelgauge.build.host import build_host, compile_uncut
from kernelgauge.build.simt import build_emulated
from kernelgauge.build.toolchain import CompileError
from kernelgauge.build.unit import Unit

_DEEPEST_BRACKETS = 1000  # clang's own limit is 256. g++ has none, and can take minutes to fail.
# PyTorch 2.13 compiles as C++20 with no flag. That takes us another precompiled header, so it is for those who need it.
_CPP_20 = re.compile(
    rb"\b(concept\s+\w+\s*=|requires\s*[(\w]|consteval\b|constinit\b|using\s+enum\b)|<=>"
    rb"|#\s*include\s*<(bit|concepts|numbers|ranges|span)>"
)

_prepare = functools.cache(runtime.prepare)


def build(extension: Extension, target: Target) -> Built:
    """Raises BuildError for the solution's own mistake, and UnsupportedError for what may be our gap."""
    try:
        return compile_extension(extension, target)
    except CompileError as error:
        respelled = _respelled(extension, target)
        uncut_log, device_log = (functools.partial(each, respelled, target) for each in (_uncut_log, _device_log))
        raise diagnose(error, extension, uncut_log, device_log) from None


def _device_log(extension: Extension, target: Target) -> str:
    try:
        source = device_part(Unit(extension.cuda), [])
        build_cubin(source, {}, extension.cuda_flags, msgspec.structs.replace(target, supervised=False))
    except CompileError as error:
        return error.log
    return ""


def _uncut_log(extension: Extension, target: Target, stage: str) -> str:
    unit = Unit(extension.cuda)
    try:
        if stage == "host":
            compile_uncut(extension, unit, target)
        else:
            whole = syntax.apply(unit.source, includes.drop_supplied(unit.source, standard_too=True)).decode()
            build_cubin(whole, {}, extension.cuda_flags, msgspec.structs.replace(target, supervised=False))
    except CompileError as error:
        return error.log
    return ""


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
    extension = _respelled(extension, target)
    if any(flag.startswith("-include=") for flag in (*extension.cpp_flags, *extension.cuda_flags)):
        raise UnsupportedError("the fast build lacks the flag -include")
    if "__CUDA_ARCH" in extension.cuda:  # its kernels might compile here, to nothing
        require_gpu(flags.architectures(extension.cuda_flags), target)
    _refuse_deep_nesting(extension.cuda + extension.cpp)
    unit = Unit(extension.cuda)
    host = build_host(extension, unit, target)
    return Built(host, _image(device_part(unit, host.kernels.values()), host, extension.cuda_flags, target))


def require_gpu(wanted: set[str], target: Target) -> None:
    if target.kind != "rocm" and flags.are_all_for_other_gpus(wanted, target.arch):
        here = "the emulator stands in for" if target.kind == "emulator" else "this GPU is"
        raise UnsupportedError(f"the solution is written for {' or '.join(sorted(wanted))}, and {here} {target.arch}")


def _respelled(extension: Extension, target: Target) -> Extension:
    def respell(given: tuple[str, ...], source: str) -> tuple[str, ...]:
        is_newer = _CPP_20.search(syntax.code_only(source.encode(errors="replace")))
        return flags.normalised((*given, "-std=c++20") if is_newer else given)

    extension = msgspec.structs.replace(
        extension,
        cpp_flags=respell(extension.cpp_flags, extension.cpp),
        cuda_flags=respell(extension.cuda_flags, extension.cuda),
    )
    return hip.as_cuda(extension, target.lanes) if extension.language == "hip" else extension


def _refuse_deep_nesting(source: str) -> None:
    brackets = re.findall(rb"[][(){}]", syntax.code_only(source.encode(errors="replace")))
    if (depth := max(accumulate(1 if each in b"([{" else -1 for each in brackets), default=0)) > _DEEPEST_BRACKETS:
        raise BuildError(f"Its brackets nest {depth:,} deep, and the limit is {_DEEPEST_BRACKETS:,}. Split that code.")


def _image(source: str, host: Host, cuda_flags: tuple[str, ...], target: Target) -> Image:
    if target.kind != "emulator":
        return build_cubin(source, host.kernels, cuda_flags, target)
    with ThreadPoolExecutor() as pool:
        emulated = pool.submit(build_emulated, source, host.kernels, cuda_flags, target)
        # NVRTC speaks first: it knows what is valid CUDA, and its machine code tells which mutants are the same.
        cubin = build_cubin(source, host.kernels, cuda_flags, target)
        return msgspec.structs.replace(emulated.result(), digest=cubin.digest)
