"""Compile device code for an NVIDIA GPU. NVRTC needs none, so it also judges the code that is emulated."""

import re
from typing import Any

from kernelgauge.base.errors import UnsupportedError
from kernelgauge.build import toolchain
from kernelgauge.build.toolchain import CompileError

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


def options(flags: tuple[str, ...], arch: str) -> list[str]:
    if any(f"{arch}a" in flag for flag in flags):
        arch += "a"
    return [
        f"--gpu-architecture={arch}",
        f"--std={toolchain.standard_in(flags)}",
        "--device-as-default-execution-space",  # as --expt-relaxed-constexpr does for constexpr helpers
        "--disable-warnings",
        *(f"-D{name}" for name in toolchain.TORCH_DEFINES if f"-U{name}" not in flags),
        *toolchain.preprocessor_flags(flags),
        *dict.fromkeys(f"--{found[1]}" for flag in flags if (found := _NUMERIC_FLAG.fullmatch(flag))),
        *toolchain.cuda_include_flags(),
    ]


def compile_source(source: bytes, expressions: list[str], options: list[str]) -> tuple[bytes, dict[str, str]]:
    """The cubin, and each expression's symbol in it."""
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
