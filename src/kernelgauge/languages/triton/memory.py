"""Bounds for Triton's interpreter, which has none: it would load and store at any address in this process."""

from typing import Any

import numpy
import torch

from kernelgauge.languages.triton.calls import Tally
from kernelgauge.languages.triton.python import current_place

Array = numpy.ndarray[Any, Any]

# As in build/native/emulator/memory.cpp.
_BAND_BYTES = 4 * 2**20
_NEAR_BYTES, _GPU_BAND_BYTES = 16 * 2**10, 2 * 2**20
_DRY_RUN_SPACING = 2**44


class Memory:
    """The buffers that one launch was given. Those of meta tensors, in a dry run, have bounds and no data."""

    def __init__(self, tally: Tally, *, reduces: bool) -> None:
        self._reduces = reduces
        self.tally = tally
        self.dry_run = tally.dry_run
        self._spans: dict[torch.UntypedStorage, tuple[int, int]] = {}

    def admit(self, tensor: torch.Tensor) -> int:
        """Returns its address."""
        storage = tensor.untyped_storage()
        self.dry_run |= tensor.is_meta
        start = _DRY_RUN_SPACING * (1 + len(self._spans)) if tensor.is_meta else storage.data_ptr()
        start, _ = self._spans.setdefault(storage, (start, start + storage.nbytes()))
        return start + int(tensor.storage_offset()) * tensor.element_size()

    def strays(self, addresses: Array, mask: Array, item_bytes: int) -> Array | None:
        """The lanes that are in a guard band, if any are. One that is beyond the bands faults."""
        active = addresses[mask]
        self.tally.elements += active.size
        self.tally.padded |= self._reduces and active.size < addresses.size
        if not active.size:
            return None
        lowest, highest = int(active.min()), int(active.max()) + item_bytes
        if any(start <= lowest and highest <= end for start, end in self._spans.values()):
            return None
        places = addresses.astype(numpy.float64)  # exact for any real address, and it can't wrap round
        distances = numpy.full(addresses.shape, numpy.inf)
        near = numpy.zeros(addresses.shape, bool)
        for start, end in self._spans.values():
            distance = numpy.maximum(start - places, places + item_bytes - end)
            near |= distance <= min(max((end - start) // 2, _NEAR_BYTES), _GPU_BAND_BYTES)
            distances = numpy.minimum(distances, distance)
        strays: Array = mask & (distances > 0)
        if strays.any():
            self.tally.strayed_at = self.tally.strayed_at or current_place()
        if distances[mask].max() >= _BAND_BYTES:
            raise self.tally.halt("CUDA error: an illegal memory access was encountered")
        self.tally.far |= not near[mask].all()
        return strays if strays.any() else None

    def with_data(self, addresses: Array) -> Array:
        """The lanes that point into a buffer that has data. In a dry run, tables of indices may."""
        lanes = numpy.zeros(addresses.shape, bool)
        for storage, (start, end) in self._spans.items():
            if storage.device.type != "meta":
                lanes |= (start <= addresses) & (addresses < end)
        return lanes

    def band(self, dtype: numpy.dtype[Any]) -> Array:
        """What a stray load gets."""
        return numpy.full(dtype.itemsize, 0xFF * self.tally.conditions.poison, numpy.uint8).view(dtype)
