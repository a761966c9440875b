"""What a shrunk problem can't show: whether Triton compiles at the stated sizes, and whether offsets overflow there."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from kernelgauge.base.errors import BuildError, InputError, KernelgaugeError
from kernelgauge.compat.triton_cache import build_launchers
from kernelgauge.devices.dry_run import DryRun
from kernelgauge.formats.opening import open_workload
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.languages.triton.calls import Tally, TritonTerms
from kernelgauge.task.code import Solution
from kernelgauge.task.recipe import WORKLOAD, Recipe
from kernelgauge.task.task import Task
from kernelgauge.task.workload import Workload
from kernelgauge.trials.rehearsal import dry_run, rehearse


def builds_at_stated_sizes(solution: LoadedSolution, task: Task) -> bool:
    """False if that can't be told without data. Raises what a GPU would."""
    device, workload = DryRun(), open_workload(task)
    if not (dry := _without_data(solution, device, workload)):
        return False
    try:
        rehearsal = rehearse(dry, workload, device)
    except BuildError as error:
        raise dry.does_not_compile(error) from None
    if rehearsal.tally.refused_launch:
        raise InputError(f"At the stated sizes, {rehearsal.tally.refused_launch}.", cause="device_error")
    return rehearsal.whole


def compile_for_a_gpu(code: Solution, task: Task, tf32: bool, arch: str) -> None:
    """Into Triton's cache: whatever it launches in any workload, in every configuration that it would tune."""
    device, terms = DryRun(), TritonTerms(tf32, every_configuration=True)
    solution = LoadedSolution(code, device, workload=open_workload(task), terms=terms)
    assert solution.triton
    solution.triton.driver.capability = int(arch.removeprefix("sm_"))
    with ThreadPoolExecutor(1) as meanwhile:
        meanwhile.submit(build_launchers)
        for place in range(len(task.workloads) or 1):
            rehearse(solution, open_workload(task, {WORKLOAD: place + 1} if task.workloads else {}), device)
    build_launchers(solution.triton.launched.values())


def strays_only_at(solution: LoadedSolution, small: Workload, vast: Workload) -> str | None:
    """The fault, if any. One that `small` shows too comes from the want of data, and says nothing."""
    device, faults = DryRun(), list[str | None]()
    with contextlib.suppress(KernelgaugeError), contextlib.ExitStack() as stack:
        stack.callback(solution.install)
        stack.callback(device.end)
        for workload in (vast, small):
            if not (dry := _without_data(solution, device, workload)):
                return None
            seen = dry_run(dry, dry.model(workload, Recipe(), []), workload, Tally())
            if not seen.device_error:
                return faults[0] if faults and not seen.error else None
            faults.append(seen.error)
    return None


def _without_data(solution: LoadedSolution, device: DryRun, workload: Workload) -> LoadedSolution | None:
    try:
        return LoadedSolution(solution.code, device, solution.load_inline, workload, solution.terms)
    except KernelgaugeError:
        return None
    finally:
        device.end()
