"""Compile device code for an AMD GPU. Like NVRTC, hipRTC needs none."""

import ctypes
import functools
from ctypes import byref, c_char_p, c_size_t, c_void_p

from kernelgauge.build import toolchain
from kernelgauge.build.toolchain import NATIVE, CompileError

PRELUDE = str(NATIVE / "hiprtc/prelude.h")


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(toolchain.rocm_library("hiprtc")))


def options(flags: tuple[str, ...], arch: str) -> list[str]:
    return [
        f"--offload-arch={arch}",
        f"-std={toolchain.standard_in(flags)}",
        "-O3",
        "-w",
        "-fuse-cuid=none",  # or equal code would not have equal hashes
        *toolchain.preprocessor_flags(flags),
        *({"-ffast-math"} & set(flags)),
    ]


def compile_source(source: bytes, expressions: list[str], options: list[str]) -> tuple[bytes, dict[str, str]]:
    """The code object, and each expression's symbol in it."""
    hiprtc, program, size = _library(), c_void_p(), c_size_t()
    hiprtc.hiprtcCreateProgram(byref(program), source.replace(b"\0", b" "), b"device.hip", 0, None, None)
    try:
        for expression in expressions:
            hiprtc.hiprtcAddNameExpression(program, expression.encode())
        if status := hiprtc.hiprtcCompileProgram(
            program, len(options), (c_char_p * len(options))(*map(str.encode, options))
        ):
            hiprtc.hiprtcGetProgramLogSize(program, byref(size))
            log = ctypes.create_string_buffer(size.value + 1)
            hiprtc.hiprtcGetProgramLog(program, log)
            raise CompileError("hiprtc", log.value.decode(errors="replace") or f"error: hipRTC's status is {status}")
        hiprtc.hiprtcGetCodeSize(program, byref(size))
        code = ctypes.create_string_buffer(size.value)
        hiprtc.hiprtcGetCode(program, code)
        symbols = {}
        for expression in expressions:
            symbol = c_char_p()
            if hiprtc.hiprtcGetLoweredName(program, expression.encode(), byref(symbol)) or not symbol.value:
                raise CompileError("split", f"error: hipRTC has no symbol for {expression}")
            symbols[expression] = symbol.value.decode()
        return code.raw, symbols
    finally:
        hiprtc.hiprtcDestroyProgram(byref(program))
