"""Call a Triton solution at any sizes with no data, to compile what it would launch there."""

from dataclasses import dataclass

from kernelgauge.base.errors import BuildError, KernelgaugeError
from kernelgauge.devices.dry_run import DryRun
from kernelgauge.devices.facts import Conditions
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.languages.triton.calls import Tally
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.workload import Workload


@dataclass
class Rehearsal:
    tally: Tally
    whole: bool  # false if it stopped part of the way, perhaps for want of data


def rehearse(solution: LoadedSolution, workload: Workload, device: DryRun) -> Rehearsal:
    """Raises BuildError only if Triton refuses a kernel."""
    tally = Tally(compile_only=True)
    try:
        model = solution.model(workload, Recipe(), [])
    except KernelgaugeError:
        return Rehearsal(tally, whole=False)
    finally:
        device.end()  # or the emulator, which this process shares, would stay in its dry run
    try:
        inputs = workload.inputs(Recipe(), device.torch_device)
        _, seen = device.observe(solution.counted(model, tally), inputs, Conditions())
    except BuildError:
        raise
    except KernelgaugeError:
        return Rehearsal(tally, whole=False)
    return Rehearsal(tally, whole=not seen.error)
