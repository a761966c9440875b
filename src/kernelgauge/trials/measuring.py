"""From what a call left, the cell that `judging` goes by."""

from collections.abc import Sequence

import torch

from kernelgauge.devices.facts import Observation
from kernelgauge.oracle.case import PyTorchCase
from kernelgauge.trials.trial import Cell


def measure(
    case: PyTorchCase, results: Sequence[torch.Tensor], memories: Sequence[torch.Tensor] | None, seen: Observation
) -> Cell:
    """`results` are in the order of the case's parts. `memories` are the inputs', afterwards, if they are known."""
    comparisons, bounds = case.assess(results)
    returned = sum(part.kind == "returned" for part in case.parts)
    return Cell(
        seen,
        comparisons=comparisons,
        returned=None if returned == len(comparisons) else returned,
        changed=None if memories is None else case.call.inputs.changed_in(memories, case.call.writable),
        bounds=[] if not bounds or bounds == case.bounds else bounds,
    )
