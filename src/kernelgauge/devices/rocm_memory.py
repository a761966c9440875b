"""The calls that cuda_shared.py makes of CUDA's driver, made of HIP. Its structs and numbers for them are CUDA's."""

import ctypes
from ctypes import byref, c_int, c_size_t, c_ulonglong, c_void_p
from typing import Any

from cuda.bindings import driver

from kernelgauge.base.errors import UnsupportedError
from kernelgauge.build import toolchain

_TAKES_DESCRIPTOR_BY_VALUE = 70_100_000  # before HIP 7.1, an import takes its address
# The type of each call's result, and then of its arguments.
_CALLS: dict[str, tuple[Any, ...]] = {
    "Create": (c_void_p, c_size_t, c_void_p, c_ulonglong),
    "ExportToShareableHandle": (c_int, c_void_p, c_int, c_ulonglong),
    "ImportFromShareableHandle": (c_void_p, c_void_p, c_int),
    "AddressReserve": (c_void_p, c_size_t, c_size_t, c_void_p, c_ulonglong),
    "Map": (None, c_void_p, c_size_t, c_size_t, c_void_p, c_ulonglong),
    "Release": (None, c_void_p),
    "SetAccess": (None, c_void_p, c_size_t, c_void_p, c_size_t),
    "Unmap": (None, c_void_p, c_size_t),
    "AddressFree": (None, c_void_p, c_size_t),
}


class HipMemory:
    def __init__(self) -> None:
        self._hip = ctypes.CDLL(str(toolchain.rocm_library("amdhip64")))
        self.functions = {name: self._hip[f"hipMem{name}"] for name in _CALLS}

    def __getattr__(self, name: str) -> Any:
        return lambda *arguments: self._call(name.removeprefix("cuMem"), *arguments)

    def _call(self, name: str, *arguments: Any) -> tuple[Any, ...]:
        result_type, *types = _CALLS[name]
        values = [kind(_number(each)) for kind, each in zip(types, arguments, strict=True)]
        if name == "ImportFromShareableHandle" and self._version() < _TAKES_DESCRIPTOR_BY_VALUE:
            values[0] = byref(c_int(arguments[0]))
        results = [result_type()] if result_type else []
        status = self.functions[name](*map(byref, results), *values)
        if status and name not in ("Unmap", "AddressFree"):  # those fail only once the device is lost
            raise UnsupportedError(f"GPU memory can't be shared with the solution's process (hipMem{name}: {status}).")
        return driver.CUresult.CUDA_SUCCESS, *(each.value for each in results)

    def _version(self) -> int:
        version = c_int()
        self._hip.hipRuntimeGetVersion(byref(version))
        return version.value


def _number(argument: Any) -> int:
    """A struct, or a list of one, is passed by its address."""
    struct = argument[0] if isinstance(argument, list) else argument
    return int(struct.getPtr() if hasattr(struct, "getPtr") else struct)
