"""How much local memory each of a solution's kernels takes on an NVIDIA GPU. The profiler doesn't say."""

import contextlib
import ctypes
from collections.abc import Iterator

import torch
from msgspec.structs import replace

from kernelgauge.checking.result import KernelTime
from kernelgauge.checking.workers.own_share import LONGEST_NAME
from kernelgauge.languages.loading import LoadedSolution

_LOCAL_BYTES, _REGISTERS = 3, 4  # CUfunction_attribute


def with_spills(kernels: list[KernelTime], solution: LoadedSolution) -> list[KernelTime]:
    """An autotuner's configurations share a name, and are told apart by their registers."""
    found: dict[tuple[str, int | None], int] = {}
    with contextlib.suppress(Exception):  # these are the solution's objects, and no verdict rests on them
        found = (
            {(name[:LONGEST_NAME], registers): size for name, registers, size in _built(solution)} if kernels else {}
        )
    return [replace(each, spilled_bytes=found.get((each.name, each.registers))) for each in kernels]


def _built(solution: LoadedSolution) -> Iterator[tuple[str, int, int]]:
    for kernel in solution.triton.launched.values() if solution.triton else ():
        for each in kernel.device_caches[0][0].values():
            if hasattr(each, "n_regs"):  # once it is loaded
                yield each.name, each.n_regs, 4 * each.n_spills
    driver = ctypes.CDLL("libcuda.so.1")
    for module in filter(None, (each.module for each in solution.load_inline.loaded)):
        for handle in module.kg_image.kernels.values():
            name, registers, size = ctypes.c_char_p(), ctypes.c_int(), ctypes.c_int()
            driver.cuKernelGetName(ctypes.byref(name), handle)
            driver.cuKernelGetAttribute(ctypes.byref(registers), _REGISTERS, handle, 0)
            driver.cuKernelGetAttribute(ctypes.byref(size), _LOCAL_BYTES, handle, 0)
            yield torch._C._demangle((name.value or b"").decode()), registers.value, size.value
