"""The kernels in kernels.cu, loaded onto a device."""

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import torch

from kernelgauge.build.artifacts import Built, Extension, Target
from kernelgauge.build.builder import build
from kernelgauge.devices.base import Device
from kernelgauge.devices.module import Module
from kernelgauge.oracle.facts import ATOL_PER_RTOL, COUNTED_TOLERANCES, INFINITE, Comparison, Distance, Spread
from kernelgauge.task.numbers import facts_of
from kernelgauge.task.tensors import bytes_of

_DECLARATIONS = Path(__file__).with_name("kernels.h")
# What the comparison's kernel returns: the bits of some floats, and then some counts.
_FIGURES = 12 + len(ATOL_PER_RTOL)
_COUNTS = len(COUNTED_TOLERANCES) + 1
_APART = 2_654_435_761  # in a fingerprint, between the places at which two buffers start


def _shortened(figure: float) -> float:
    """To the digits that float32 has, since a run stores millions as text."""
    return min(float(f"{figure:.8g}"), INFINITE)


def build_kernels(target: Target) -> Built:
    source = _DECLARATIONS.with_suffix(".cu").read_text()
    extension = Extension(_DECLARATIONS.read_text(), source, ("compare", "fingerprint", "running"))
    return build(extension, msgspec.structs.replace(target, supervised=False))


class Kernels:
    def __init__(self, device: Device) -> None:
        self._module: Any = Module(build_kernels(device.target), device.runtime)
        self._device = device.torch_device

    def compare(
        self, candidate: torch.Tensor, pytorch: torch.Tensor, exact: torch.Tensor | None, rms: float
    ) -> Comparison:
        """One pass, and no temporary unless the candidate is strided or of a rare type. `exact` may be left out."""
        dtype = candidate.dtype
        if not facts_of(dtype).compared_as_is:
            candidate, pytorch = candidate.double(), pytorch.double()
        found = torch.zeros(_FIGURES + _COUNTS, dtype=torch.int64, device=candidate.device)
        if candidate.numel():
            floor = max(rms, facts_of(dtype).smallest)
            self._module.compare(candidate.contiguous(), pytorch, exact, floor, facts_of(dtype).smallest, found)
        words = found.tolist()
        error, relative, largest, *distances = struct.unpack(
            f"{_FIGURES}f", struct.pack(f"{_FIGURES}I", *words[:_FIGURES])
        )
        error, relative = (_shortened(each / facts_of(dtype).unit) for each in (error, relative))
        distances = [INFINITE if largest == INFINITE else _shortened(each) for each in distances]
        to_float64, to_pytorch = Distance(*distances[:4]), Distance(*distances[4:8])
        spread = Spread(distances[8], tuple(distances[9:]), tuple(words[_FIGURES:-1]), words[-1], candidate.numel())
        name = str(dtype).removeprefix("torch.")
        return Comparison(
            error, relative, largest, to_float64, to_pytorch, name, spread if to_pytorch.absolute else None
        )

    def fingerprint(self, storages: Sequence[torch.UntypedStorage]) -> torch.Tensor:
        """A 64-bit hash of their bytes. It stays on the device, so that nothing waits for it."""
        total = torch.zeros(1, dtype=torch.int64, device=self._device)
        for index, storage in enumerate(each for each in storages if each.nbytes()):
            self._module.fingerprint(bytes_of(storage), index * _APART, total)
        return total

    def serial_sum(self, values: torch.Tensor) -> torch.Tensor:
        """[rows, length, columns] to [rows, columns]. PyTorch has no sum that is sure to be serial and float32."""
        results = values.new_zeros(values.shape[0], values.shape[2])
        if values.numel():
            self._module.running(values.contiguous(), results, False, False)
        return results

    def serial_scan(self, values: torch.Tensor, *, multiply: bool) -> torch.Tensor:
        """Running sums or products along the middle of three axes."""
        results = values.new_empty(values.shape)
        if values.numel():
            self._module.running(values.contiguous(), results, multiply, True)
        return results
