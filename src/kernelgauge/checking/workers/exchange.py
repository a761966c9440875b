"""What passes from the judge to the runner: a call, and memory that holds its inputs and results between bands."""

import io
import pickle
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from kernelgauge.checking.messages import Layout, Slot, Span
from kernelgauge.task.call import Call
from kernelgauge.task.results import Part
from kernelgauge.task.workload import Workload

_BAND_BYTES = {"cuda": 2 * 2**20, "cpu": 4096}  # on the emulator, kernels work on copies with guards of their own
_ALIGNMENT = 512
_BAND_BYTE = 0xFE


def lay_out(memories: Sequence[torch.Tensor], results: Sequence[torch.Tensor]) -> Layout:
    band = end = _BAND_BYTES[results[0].device.type]

    def place(tensor: torch.Tensor) -> Span:
        nonlocal end
        start, end = end, end + -(-tensor.nbytes // _ALIGNMENT) * _ALIGNMENT + band
        return Span(start, tensor.nbytes)

    inputs = list(map(place, memories))
    slots = [Slot(place(each), str(each.dtype).removeprefix("torch."), tuple(each.shape)) for each in results]
    return Layout(end, inputs, slots)


class Exchange:
    def __init__(self, memory: torch.Tensor, layout: Layout) -> None:
        self.layout = layout
        spans = [*layout.inputs, *(each.span for each in layout.results)]
        stretches = [memory[each.offset_bytes : each.offset_bytes + each.size_bytes] for each in spans]
        self.memories, self._result_bytes = stretches[: len(layout.inputs)], stretches[len(layout.inputs) :]
        pairs = zip(self._result_bytes, layout.results, strict=True)
        self.results = [each.view(getattr(torch, slot.dtype)).view(slot.shape) for each, slot in pairs]
        starts = [0, *(each.offset_bytes + each.size_bytes for each in spans)]
        ends = [*(each.offset_bytes for each in spans), layout.size_bytes]
        self._bands = [memory[start:end] for start, end in zip(starts, ends, strict=True)]

    def stage(self, memories: Sequence[torch.Tensor]) -> None:
        for shared, memory in zip(self.memories, memories, strict=False):
            shared.copy_(memory)
        for each in self._result_bytes:
            each.fill_(0xFF)
        for band in self._bands:
            band.fill_(_BAND_BYTE)

    def bands_intact(self) -> bool:
        return not torch.stack([(band != _BAND_BYTE).any() for band in self._bands]).any()


class Outline(NamedTuple):
    """A call without its tensors' values, and what it must leave. It has no parts if it is not judged."""

    call: Call
    parts: list[Part]
    gaps: list[bool]

    def packed(self, workload: Workload) -> bytes:
        """A pickle, since an argument may be any object. Only the judge writes one, and only the runner reads it."""
        names = {id(each): name for name, each in workload.own_objects().items()}

        class Packer(pickle.Pickler):
            def persistent_id(self, each: Any) -> str | None:
                return names.get(id(each))

        bare = replace(self.call, inputs=self.call.inputs.over([]), earlier=[])
        with workload.blamed(f"as the arguments from {workload.task.getter}() were copied"):
            Packer(packed := io.BytesIO()).dump(self._replace(call=bare))
        return packed.getvalue()

    @staticmethod
    def unpacked(packed: bytes, workload: Workload) -> "Outline":
        class Unpacker(pickle.Unpickler):
            def persistent_load(self, name: Any) -> Any:
                return workload.own_objects()[name]

        outline: Outline = Unpacker(io.BytesIO(packed)).load()
        return outline
