"""Where a gradient jumps: a ReLU at zero, or a maximum at a tie. On either side of a jump, a kernel is right."""

import torch
from torch import Tensor

from kernelgauge.task.call import Call
from kernelgauge.task.inputs import Inputs
from kernelgauge.task.numbers import facts_of

_NUDGE = 2.0**-40  # breaks exact ties in float64, and moves nothing else by as much as float32 can show
_LEAST_JUMP_ULP = {4: 256, 2: 4}  # by the width of its type; under this, it may be rounding
_OF_THE_LARGEST = 2


def nudged(call: Call, seed: int, sign: int) -> Call:
    """In float64, with every float a little off, one way or the other."""

    def nudge(inputs: Inputs) -> Inputs:
        wide = inputs.widened()
        for index in {each.memory for each in wide.places.values() if each.dtype == torch.float64}:
            values = wide.memories[index].view(torch.float64)
            generator = torch.Generator(values.device).manual_seed(seed + index)
            noise = torch.randn(len(values), generator=generator, device=values.device, dtype=values.dtype)
            sizes = values.abs().nan_to_num_(0, 0, 0)
            values.addcmul_(noise, sizes.add_(sizes.mean() + _NUDGE), value=sign * _NUDGE)
        return wide

    return call.on(nudge)


class Jumps:
    """Those of one gradient, on one input."""

    def __init__(self, exact: Tensor, rms: float, dtype: torch.dtype) -> None:
        self._exact, self._where, self._largest = exact, torch.zeros_like(exact, dtype=torch.bool), 0.0
        self._floor = max(rms, facts_of(dtype).smallest)
        self._least = _LEAST_JUMP_ULP.get(dtype.itemsize, 1) * facts_of(dtype).unit

    def note_nudged(self, gradient: Tensor) -> None:
        """Where it is smooth, a nudge does nothing."""
        self._note(gradient - self._exact)

    def note_opposites(self, up: Tensor, down: Tensor) -> None:
        """Of two runs with large, equal and opposite errors. Where it is smooth, those cancel."""
        self._note(up.double() + down - 2 * self._exact)

    def expected(self, gradient: Tensor, expected: Tensor) -> Tensor:
        """With the gradient's own value wherever it differs by no more than a jump could explain."""
        is_near = (gradient - expected).abs() <= _OF_THE_LARGEST * self._largest
        return torch.where(self._where & is_near, gradient.double(), expected)

    def _note(self, difference: Tensor) -> None:
        sizes = difference.abs_().nan_to_num_(0, 0, 0)
        if (found := sizes > self._exact.abs().clamp_(min=self._floor).mul_(self._least)).any():
            self._where |= found
            self._largest = max(self._largest, float(sizes[found].max()))
