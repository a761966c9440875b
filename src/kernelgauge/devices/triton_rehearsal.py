"""Call a Triton solution at any sizes with no data, to compile what it would launch there."""

from dataclasses import dataclass

from kernelgauge.devices.facts import Conditions
from kernelgauge.devices.hollow import HollowEmulator
from kernelgauge.devices.solution import Solution
from kernelgauge.devices.triton_calls import Tally
from kernelgauge.errors import BuildError, KernelgaugeError
from kernelgauge.problem.instance import Instance
from kernelgauge.problem.recipe import Recipe


@dataclass
class Rehearsal:
    tally: Tally
    whole: bool  # false if it stopped part of the way, perhaps for want of data


def rehearse(solution: Solution, instance: Instance, device: HollowEmulator) -> Rehearsal:
    """Raises BuildError only if Triton refuses a kernel."""
    tally = Tally(compile_only=True)
    try:
        model = solution.model(instance, Recipe(), [])
    except KernelgaugeError:
        return Rehearsal(tally, whole=False)
    finally:
        device.end()  # or the emulator, which this process shares, would stay hollow
    try:
        inputs = instance.inputs(Recipe(), device.torch_device)
        _, seen = device.observe(solution.counted(model, tally), inputs, Conditions())
    except BuildError:
        raise
    except KernelgaugeError:
        return Rehearsal(tally, whole=False)
    return Rehearsal(tally, whole=not seen.error)
