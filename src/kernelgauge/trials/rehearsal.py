"""Call a solution at any sizes with no data: to compile what it would launch there, or to see where it strays."""

from dataclasses import dataclass

from kernelgauge.base.errors import BuildError, KernelgaugeError
from kernelgauge.devices.dry_run import DryRun
from kernelgauge.devices.facts import Observation
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.languages.triton.calls import Tally
from kernelgauge.task.call import Model, call_without_roles
from kernelgauge.task.cost import inputs_without_data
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
        seen = dry_run(solution, model, workload, tally)
    except BuildError:
        raise
    except KernelgaugeError:
        return Rehearsal(tally, whole=False)
    return Rehearsal(tally, whole=not seen.error)


def dry_run(solution: LoadedSolution, model: Model, workload: Workload, tally: Tally) -> Observation:
    inputs = inputs_without_data(workload)
    differentiable = workload.differentiable(inputs)
    return solution.watch(lambda: call_without_roles(model, inputs, differentiable), tally, scoped=True)[1]
