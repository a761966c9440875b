"""Compile device code to a cubin. NVRTC needs no GPU, so it also says what a GPU's compiler thinks of emulated code."""

import re
from pathlib import Path
from typing import Any

import msgspec

from kernelgauge.build import cache, hip, hiprtc, includes, instrument, syntax, toolchain
from kernelgauge.build.artifacts import Image, Target
from kernelgauge.build.device_part import device_variables
from kernelgauge.build.toolchain import NATIVE, CompileError
from kernelgauge.build.unit import Unit
from kernelgauge.errors import UnsupportedError

# `load_inline` passes these, and they decide which half-precision expressions compile.
_TORCH_DEFINES = [f"__CUDA_NO_{name}__" for name in ("HALF_OPERATORS", "HALF_CONVERSIONS", "HALF2_OPERATORS")]
_TORCH_DEFINES.append("__CUDA_NO_BFLOAT16_CONVERSIONS__")
_NUMERIC_FLAG = re.compile(
    r"--?(use_fast_math|extra-device-vectorization|(fmad|ftz|prec-div|prec-sqrt)=(true|false)|maxrregcount=\d+)"
)


def _nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError):
        raise UnsupportedError(f"NVRTC or its Python bindings were not found. {toolchain.CUDA_HINT}") from None
    return nvrtc


def version() -> str:
    _, major, minor = _nvrtc().nvrtcVersion()
    return f"{major}.{minor}"


def build_cubin(device_source: str, kernels: dict[str, str], flags: tuple[str, ...], target: Target) -> Image:
    for_amd = target.kind == "rocm"
    options = (hiprtc.options if for_amd else _options)(flags, target.arch)
    compile_source = hiprtc.compile_source if for_amd else _compile

    def produce(folder: Path) -> None:
        unit = Unit(device_source)
        headers = [each.nvrtc for each in includes.libraries_used(syntax.names_in(unit.code))]
        headers += [str(NATIVE / "nvrtc/prelude.h"), hip.header("nvrtc", flags)]
        headers = [hiprtc.PRELUDE] if for_amd else headers
        source = unit.source
        if target.supervised:
            headers.append(str(NATIVE / "nvrtc/supervised.h"))
            source = syntax.apply(source, instrument.supervise(unit))
        whole = includes.include_lines(headers).encode() + b'#line 1 "cuda_sources"\n' + source + b"\n"
        variables = {name: f"&{name}" for name in device_variables(unit)}
        cubin, symbols = compile_source(whole, [*kernels.values(), *variables.values()], options)
        (folder / "image.cubin").write_bytes(cubin)
        by_stub, by_name = ({key: symbols[each] for key, each in table.items()} for table in (kernels, variables))
        (folder / "image.json").write_bytes(msgspec.json.encode(Image("", by_stub, by_name, cache.digest(cubin))))

    key = [toolchain.fingerprint(), device_source, kernels, options, target.supervised]
    key += [str(toolchain.rocm_library("hiprtc").resolve())] if for_amd else []
    folder = cache.entry("cubin", key, produce)
    image = msgspec.json.decode((folder / "image.json").read_bytes(), type=Image)
    return msgspec.structs.replace(image, path=str(folder / "image.cubin"))


def _options(flags: tuple[str, ...], arch: str) -> list[str]:
    if any(f"{arch}a" in flag for flag in flags):
        arch += "a"
    standard = "c++20" if any("c++20" in flag for flag in flags) else "c++17"
    return [
        f"--gpu-architecture={arch}",
        f"--std={standard}",
        "--device-as-default-execution-space",  # as --expt-relaxed-constexpr does for constexpr helpers
        "--disable-warnings",
        *(f"-D{name}" for name in _TORCH_DEFINES if f"-U{name}" not in flags),
        *toolchain.preprocessor_flags(flags),
        *dict.fromkeys(f"--{found[1]}" for flag in flags if (found := _NUMERIC_FLAG.fullmatch(flag))),
        *toolchain.cuda_include_flags(),
    ]


def _compile(source: bytes, expressions: list[str], options: list[str]) -> tuple[bytes, dict[str, str]]:
    nvrtc = _nvrtc()
    _, program = nvrtc.nvrtcCreateProgram(source.replace(b"\0", b" "), b"device.cu", 0, [], [])
    try:
        for expression in expressions:
            nvrtc.nvrtcAddNameExpression(program, expression.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1])
            nvrtc.nvrtcGetProgramLog(program, log)
            raise CompileError("device", log.rstrip(b"\0").decode(errors="replace") or f"error: {status.name}")
        cubin = bytes(nvrtc.nvrtcGetCUBINSize(program)[1])
        nvrtc.nvrtcGetCUBIN(program, cubin)
        return cubin, {each: nvrtc.nvrtcGetLoweredName(program, each.encode())[1].decode() for each in expressions}
    finally:
        nvrtc.nvrtcDestroyProgram(program)
