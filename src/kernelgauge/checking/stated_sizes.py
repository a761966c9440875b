"""Triton compiles a kernel for the sizes that it is launched with, so a shrunk problem can't say whether it builds."""

import contextlib

from kernelgauge.checking.shrinking import AT_STATED_SIZES
from kernelgauge.devices.hollow import HollowEmulator
from kernelgauge.devices.solution import Solution
from kernelgauge.devices.triton_rehearsal import rehearse
from kernelgauge.errors import BuildError, InputError, KernelgaugeError
from kernelgauge.problem.instance import Instance
from kernelgauge.problem.source import Problem


def builds_at_stated_sizes(solution: Solution, problem: Problem) -> bool:
    """False if that can't be told without data. Raises what a GPU would."""
    device, instance, hollow = HollowEmulator(), Instance(problem), None
    with contextlib.suppress(KernelgaugeError):
        hollow = Solution(solution.source, device, solution.load_inline, instance, solution.terms)
    device.end()
    if hollow is None:
        return False
    try:
        rehearsal = rehearse(hollow, instance, device)
    except BuildError as error:
        raise BuildError(f"The solution does not compile: {hollow.explain(error)}") from None
    if rehearsal.tally.refused_launch:
        raise InputError(f"{AT_STATED_SIZES}, {rehearsal.tally.refused_launch}.")
    return rehearsal.whole
