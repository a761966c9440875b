"""The reference on inputs of a lower precision: what a solution that rounds its operands would return."""

import contextlib
from collections.abc import Iterator

import torch

from kernelgauge.base.errors import KernelgaugeError
from kernelgauge.oracle.case import PyTorchCase
from kernelgauge.oracle.reference import InvalidInput, Reference
from kernelgauge.task.inputs import Inputs

# The bits of float32's mantissa that each lacks, and whether it rounds. Tensor cores just ignore them.
_PRECISIONS = (("TF32 or fp16", 13, True), ("TF32", 13, False), ("bf16", 16, True))


def rounded_runs(reference: Reference, case: PyTorchCase, index: int) -> Iterator[tuple[str, torch.Tensor]]:
    """Of one of the case's results. Each is worked out when it is asked for."""
    for name, lacking, rounds in _PRECISIONS:
        result = None
        with contextlib.suppress(KernelgaugeError, InvalidInput, RuntimeError, MemoryError):  # it is only for a hint
            call = case.call.on(Inputs.copied)
            for each in (each for each in call.inputs.tensors.values() if each.dtype == torch.float32):
                bits = each.detach().view(torch.int32)
                bits.copy_((bits + (rounds << (lacking - 1))) & -(1 << lacking))
            result = reference.run(call).get(case.parts[index])
        if result is not None and result.shape == case.pytorch[index].shape:
            yield name, result
