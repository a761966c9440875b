"""Compile device code for an NVIDIA GPU. NVRTC needs none, so it also judges the code that is emulated."""

import ctypes
import functools
import re
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p

from kernelgauge.base.errors import UnsupportedError
from kernelgauge.build import toolchain
from kernelgauge.build.flags import arch_for, architectures
from kernelgauge.build.toolchain import NATIVE, CompileError

_NUMERIC_FLAG = re.compile(
    r"--?(use_fast_math|extra-device-vectorization|(fmad|ftz|prec-div|prec-sqrt)=(true|false)|maxrregcount=\d+)"
)


@functools.cache
def _library() -> ctypes.CDLL:
    """Not through cuda-bindings, which loads its own version of CUDA where we need torch's."""
    path = toolchain.cuda_library("nvrtc")
    try:
        for builtins in path.parent.glob(f"libnvrtc-builtins.so.{toolchain.cuda_major()}*"):
            ctypes.CDLL(str(builtins))  # NVRTC opens it by name alone
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise UnsupportedError(f"NVRTC can't be loaded: {error}") from None


def version() -> str:
    major, minor = c_int(), c_int()
    _library().nvrtcVersion(byref(major), byref(minor))
    return f"{major.value}.{minor.value}"


def options(flags: tuple[str, ...], arch: str) -> list[str]:
    return [
        f"--gpu-architecture={arch_for(architectures(flags), arch)}",
        f"--std={toolchain.standard_in(flags)}",
        "--device-as-default-execution-space",  # as --expt-relaxed-constexpr does for constexpr helpers
        "--device-int128",
        "--disable-warnings",
        *(f"-D{name}" for name in toolchain.TORCH_DEFINES if f"-U{name}" not in flags),
        *(flag for flag in toolchain.preprocessor_flags(flags) if not flag.startswith("-std")),
        *dict.fromkeys(f"--{found[1]}" for flag in flags if (found := _NUMERIC_FLAG.fullmatch(flag))),
        *toolchain.cuda_include_flags(),
        f"-I{NATIVE / 'nvrtc/libc'}",
    ]


def compile_source(source: bytes, expressions: list[str], options: list[str]) -> tuple[bytes, dict[str, str]]:
    """The cubin, and each expression's symbol in it."""
    nvrtc, program, size = _library(), c_void_p(), c_size_t()
    nvrtc.nvrtcCreateProgram(byref(program), source.replace(b"\0", b" "), b"device.cu", 0, None, None)
    # Since 12.9 it would start the GPU's driver, for a cache of its own.
    options = [*options, "--no-cache"] if tuple(map(int, version().split("."))) >= (12, 9) else options
    try:
        for expression in expressions:
            nvrtc.nvrtcAddNameExpression(program, expression.encode())
        if status := nvrtc.nvrtcCompileProgram(
            program, len(options), (c_char_p * len(options))(*map(str.encode, options))
        ):
            nvrtc.nvrtcGetProgramLogSize(program, byref(size))
            log = ctypes.create_string_buffer(size.value + 1)
            nvrtc.nvrtcGetProgramLog(program, log)
            raise CompileError("device", log.value.decode(errors="replace") or f"error: NVRTC's status is {status}")
        nvrtc.nvrtcGetCUBINSize(program, byref(size))
        cubin = ctypes.create_string_buffer(size.value)
        nvrtc.nvrtcGetCUBIN(program, cubin)
        symbols = {}
        for expression in expressions:
            symbol = c_char_p()
            if nvrtc.nvrtcGetLoweredName(program, expression.encode(), byref(symbol)) or not symbol.value:
                raise CompileError("split", f"error: NVRTC has no symbol for {expression}")
            symbols[expression] = symbol.value.decode()
        return cubin.raw, symbols
    finally:
        nvrtc.nvrtcDestroyProgram(byref(program))
