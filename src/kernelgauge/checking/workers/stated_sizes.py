"""Triton compiles a kernel for the sizes that it is launched with, so a shrunk problem can't say whether it builds."""

import contextlib

from kernelgauge.base.errors import BuildError, InputError, KernelgaugeError
from kernelgauge.devices.dry_run import DryRun
from kernelgauge.formats.opening import open_workload
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.task.task import Task
from kernelgauge.trials.rehearsal import rehearse


def builds_at_stated_sizes(solution: LoadedSolution, task: Task) -> bool:
    """False if that can't be told without data. Raises what a GPU would."""
    device, workload, dry_run = DryRun(), open_workload(task), None
    with contextlib.suppress(KernelgaugeError):
        dry_run = LoadedSolution(solution.code, device, solution.load_inline, workload, solution.terms)
    device.end()
    if dry_run is None:
        return False
    try:
        rehearsal = rehearse(dry_run, workload, device)
    except BuildError as error:
        raise dry_run.does_not_compile(error) from None
    if rehearsal.tally.refused_launch:
        raise InputError(f"At the stated sizes, {rehearsal.tally.refused_launch}.", cause="device_error")
    return rehearsal.whole
