"""The memory that judge and runner share. It holds one call's inputs and outputs between bands, and nothing else."""

from typing import Any

import torch

from kernelgauge.checking.messages import Layout, Slot
from kernelgauge.task.tensors import same_bits

_BAND_BYTES = {"cuda": 2 * 2**20, "cpu": 4096}  # on the emulator, kernels work on copies with guards of their own
_ALIGNMENT = 512
_BAND_BYTE = 0xFE


def lay_out(inputs: list[Any], outputs: list[torch.Tensor]) -> Layout:
    band = end = _BAND_BYTES[outputs[0].device.type]

    def place(tensor: torch.Tensor) -> Slot:
        nonlocal end
        strides = torch.empty_like(tensor, device="meta").stride() if not tensor.is_contiguous() else tensor.stride()
        slot = Slot(end, tensor.nbytes, str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape), strides)
        end += -(-tensor.nbytes // _ALIGNMENT) * _ALIGNMENT + band
        return slot

    input_slots = [place(each) if isinstance(each, torch.Tensor) else None for each in inputs]
    output_slots = [place(each) for each in outputs]
    return Layout(end, input_slots, output_slots)


class Exchange:
    def __init__(self, memory: torch.Tensor, layout: Layout) -> None:
        self.layout = layout
        self._memory = memory
        self.inputs = [self._view(slot) if slot else None for slot in layout.inputs]
        self.outputs = [self._view(slot) for slot in layout.outputs]
        slots = [slot for slot in (*layout.inputs, *layout.outputs) if slot]
        starts = [0, *(slot.offset_bytes + slot.size_bytes for slot in slots)]
        ends = [*(slot.offset_bytes for slot in slots), layout.size_bytes]
        self._bands = [memory[start:end] for start, end in zip(starts, ends, strict=True)]

    def stage(self, inputs: list[Any]) -> None:
        for view, tensor in zip(self.inputs, inputs, strict=True):
            if view is not None:
                view.copy_(tensor)
        for slot in self.layout.outputs:
            self._bytes(slot).fill_(0xFF)
        for band in self._bands:
            band.fill_(_BAND_BYTE)

    def holds(self, inputs: list[Any]) -> bool:
        return all(view is None or same_bits(view, each) for view, each in zip(self.inputs, inputs, strict=True))

    def bands_intact(self) -> bool:
        return not torch.stack([(band != _BAND_BYTE).any() for band in self._bands]).any()

    def _bytes(self, slot: Slot) -> torch.Tensor:
        return self._memory[slot.offset_bytes : slot.offset_bytes + slot.size_bytes]

    def _view(self, slot: Slot) -> torch.Tensor:
        return self._bytes(slot).view(getattr(torch, slot.dtype)).as_strided(slot.shape, slot.strides)
