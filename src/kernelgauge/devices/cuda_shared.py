"""GPU memory that two processes map. It travels as a file descriptor, which confinement doesn't stop."""

import contextlib
import weakref
from typing import Any

import torch
from cuda.bindings import driver

from kernelgauge.base.errors import UnsupportedError
from kernelgauge.devices.rocm_memory import HipMemory

_CALLS: Any = HipMemory() if torch.version.hip else driver
_AS_DESCRIPTOR = driver.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
_ON_DEVICE = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
_GRANULE_BYTES = 2 * 2**20


def create(size_bytes: int) -> tuple[int, torch.Tensor]:
    torch.cuda.synchronize()  # makes the context current
    properties = driver.CUmemAllocationProp()
    properties.type = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type, properties.location.id = _ON_DEVICE, 0
    properties.requestedHandleTypes = _AS_DESCRIPTOR
    handle = _checked(_CALLS.cuMemCreate(_rounded(size_bytes), properties, 0))
    return int(_checked(_CALLS.cuMemExportToShareableHandle(handle, _AS_DESCRIPTOR, 0))), _map(handle, size_bytes)


def attach(descriptor: int, size_bytes: int) -> torch.Tensor:
    torch.cuda.synchronize()
    return _map(_checked(_CALLS.cuMemImportFromShareableHandle(descriptor, _AS_DESCRIPTOR)), size_bytes)


class _Mapping:
    def __init__(self, address: int, size_bytes: int) -> None:
        self.__cuda_array_interface__ = {
            "shape": (size_bytes,),
            "typestr": "|u1",
            "data": (address, False),
            "version": 3,
        }
        weakref.finalize(self, _unmap, address, _rounded(size_bytes))


def _map(handle: Any, size_bytes: int) -> torch.Tensor:
    rounded = _rounded(size_bytes)
    address = _checked(_CALLS.cuMemAddressReserve(rounded, 0, 0, 0))
    _checked(_CALLS.cuMemMap(address, rounded, 0, handle, 0))
    _checked(_CALLS.cuMemRelease(handle))  # the mapping keeps it
    access = driver.CUmemAccessDesc()
    access.location.type, access.location.id = _ON_DEVICE, 0
    access.flags = driver.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    _checked(_CALLS.cuMemSetAccess(address, rounded, [access], 1))
    return torch.as_tensor(_Mapping(int(address), size_bytes), device="cuda")


def _unmap(address: int, size_bytes: int) -> None:
    with contextlib.suppress(RuntimeError):
        torch.cuda.synchronize()
    _CALLS.cuMemUnmap(address, size_bytes)
    _CALLS.cuMemAddressFree(address, size_bytes)


def _rounded(size_bytes: int) -> int:
    return -(-size_bytes // _GRANULE_BYTES) * _GRANULE_BYTES


def _checked(returned: tuple[Any, ...]) -> Any:
    if returned[0] != driver.CUresult.CUDA_SUCCESS:
        raise UnsupportedError(f"GPU memory can't be shared with the solution's process ({returned[0].name}).")
    return returned[-1]
