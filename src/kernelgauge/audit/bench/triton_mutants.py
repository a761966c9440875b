"""A Triton mutant is its solution with one whole file edited, and is loaded like any other solution."""

import functools
import os

from kernelgauge.base import cache
from kernelgauge.base.errors import BuildError, KernelgaugeError
from kernelgauge.build.artifacts import Built, Host, Image, Target
from kernelgauge.devices.base import Device
from kernelgauge.devices.dry_run import DryRun
from kernelgauge.formats.opening import open_workload
from kernelgauge.languages.load_inline import LoadInline
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.languages.triton.calls import TritonTerms
from kernelgauge.mutate.triton.mutations import host_code
from kernelgauge.task.code import Solution
from kernelgauge.task.recipe import Sizes
from kernelgauge.task.task import Task
from kernelgauge.trials.rehearsal import rehearse

# A mutant must run as its original does, and tuning would choose by the clock.
TERMS = TritonTerms(tuning=False, deadlines=True)
# The search meets every mutant of a subject on one trial before the next.
_MUTANTS_KEPT = 512


def share_compiled_kernels() -> None:
    """So a GPU's one worker loads what the others compiled side by side. Lines would tell equal images apart."""
    os.environ.update(TRITON_CACHE_DIR=str(cache.root() / "triton"), TRITON_DISABLE_LINE_INFO="1")


@functools.lru_cache(maxsize=_MUTANTS_KEPT)
def load_mutant(solution: Solution, task: Task, device: Device, load_inline: LoadInline) -> LoadedSolution:
    return LoadedSolution(solution, device, load_inline, open_workload(task, home=device.torch_device), TERMS)


def compile_launches(
    code: Solution, module: str, task: Task, shapes: list[Sizes], target: Target, device: DryRun
) -> Built:
    """Compiles what it launches at each shape. Raises BuildError if that fails at the first, the stated one."""
    images: list[bytes] = []
    source = dict(code.replaced)[module] if module else code.source
    try:
        solution = LoadedSolution(code, device, workload=open_workload(task), terms=TERMS)
    except KernelgaugeError:  # perhaps for want of data; the screen will tell
        return _built(source, [source.encode(errors="replace")])
    finally:
        device.end()
    if solution.triton and target.arch.startswith("sm_"):
        solution.triton.driver.capability = int(target.arch.removeprefix("sm_"))
    for sizes in shapes:
        try:
            rehearsal = rehearse(solution, open_workload(task, sizes), device)
        except BuildError as error:
            if sizes is shapes[0]:
                raise BuildError(solution.explain(error)) from None
            rehearsal = None
        # Where not all of its launches are known, it can't be called the twin of another.
        images += rehearsal.tally.images if rehearsal and rehearsal.whole else [source.encode(errors="replace")]
    return _built(source, images)


def _built(source: str, images: list[bytes]) -> Built:
    """The files are in Triton's own cache."""
    return Built(
        Host("", {}, cache.digest(host_code(source).encode())), Image("", {}, {}, cache.digest(b"".join(images)))
    )
