"""The CUDA runtime and our bridge, through ctypes. The real runtime and the emulator's answer the same calls."""

import ctypes
import functools
from ctypes import byref, c_char_p, c_int, c_longlong, c_size_t, c_void_p, py_object
from dataclasses import dataclass

from kernelgauge.base.errors import UnsupportedError
from kernelgauge.build import runtime
from kernelgauge.build.artifacts import Image, Target

_COPY_BY_ADDRESS = 4  # cudaMemcpyDefault


@dataclass(frozen=True)
class LoadedImage:
    library: c_void_p
    kernels: dict[str, c_void_p]
    variables: dict[str, tuple[c_void_p, int]]  # address and bytes


class Runtime:
    def __init__(self, target: Target) -> None:
        # PyDLL keeps the interpreter's lock: the bridge calls back into Python, and the emulator isn't re-entrant.
        self.api = ctypes.PyDLL(str(runtime.cuda_runtime(target)))
        self.api.cudaGetErrorString.restype = c_char_p
        self.bridge = ctypes.PyDLL(str(runtime.bridge(target)))
        self.bound: dict[int | None, LoadedImage] = {}  # which image each loaded host library launches
        self.bridge.kg_functions.restype = self.bridge.kg_call.restype = py_object
        self.bridge.kg_take_kernels.restype = py_object
        self.bridge.kg_call.argtypes = [c_void_p, c_int, py_object]
        self.bridge.kg_take_launches.restype = c_longlong

    def error_text(self, status: int) -> str:
        return f"CUDA error: {self.api.cudaGetErrorString(status).decode()}"

    def check(self, status: int) -> None:
        if status:
            self.api.cudaGetLastError()
            raise UnsupportedError(f"The device refused a call of ours ({self.error_text(status)}).")

    def load(self, image: Image) -> LoadedImage:
        library = c_void_p()
        self.check(self.api.cudaLibraryLoadFromFile(byref(library), image.path.encode(), None, None, 0, None, None, 0))
        kernels = {stub: self.kernel(library, symbol) for stub, symbol in image.kernels.items()}
        variables = {name: self.variable(library, symbol) for name, symbol in image.variables.items()}
        return LoadedImage(library, kernels, variables)

    def kernel(self, library: c_void_p, symbol: str) -> c_void_p:
        handle = c_void_p()
        self.check(self.api.cudaLibraryGetKernel(byref(handle), library, symbol.encode()))
        return handle

    def variable(self, library: c_void_p, symbol: str) -> tuple[c_void_p, int]:
        address, size = c_void_p(), c_size_t()
        self.check(self.api.cudaLibraryGetGlobal(byref(address), byref(size), library, symbol.encode()))
        return address, size.value

    def copy(self, to: object, source: object, size_bytes: int) -> None:
        self.check(self.api.cudaMemcpy(to, source, c_size_t(size_bytes), _COPY_BY_ADDRESS))

    def take_launches(self) -> tuple[int, str | None]:
        """How many of the solution's own kernels were launched since the last time, and the first that failed."""
        status = c_int()
        count = self.bridge.kg_take_launches(byref(status))
        return count, f"a kernel failed to launch ({self.error_text(status.value)})" if status.value else None


# A library is loaded once in a process, so its state is kept once too.
runtime_for = functools.cache(Runtime)
