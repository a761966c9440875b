"""A Triton mutant is its solution's whole file, edited, and is loaded like any other solution."""

import functools
import os

from kernelgauge.build import cache
from kernelgauge.build.artifacts import Built, Host, Image, Target
from kernelgauge.devices.base import Device
from kernelgauge.devices.hollow import HollowEmulator
from kernelgauge.devices.load_inline import LoadInline
from kernelgauge.devices.solution import Solution
from kernelgauge.devices.triton_calls import TritonTerms
from kernelgauge.devices.triton_rehearsal import rehearse
from kernelgauge.errors import BuildError, KernelgaugeError
from kernelgauge.mutate.triton.mutations import host_code
from kernelgauge.problem.instance import Instance
from kernelgauge.problem.recipe import Sizes
from kernelgauge.problem.source import Problem

# A mutant must run as its original does, and tuning would choose by the clock.
TERMS = TritonTerms(tuning=False)
# The search meets every mutant of a subject on one trial before the next.
_MUTANTS_KEPT = 512


def share_compiled_kernels() -> None:
    """So a GPU's one worker loads what the others compiled side by side. Lines would tell equal images apart."""
    os.environ.update(TRITON_CACHE_DIR=str(cache.root() / "triton"), TRITON_DISABLE_LINE_INFO="1")


@functools.lru_cache(maxsize=_MUTANTS_KEPT)
def load_mutant(source: str, problem: Problem, device: Device, load_inline: LoadInline) -> Solution:
    return Solution(source, device, load_inline, Instance(problem), TERMS)


def compile_launches(
    source: str, problem: Problem, shapes: list[Sizes], target: Target, device: HollowEmulator
) -> Built:
    """Compiles what it launches at each shape. Raises BuildError if that fails at the first, the stated one."""
    images: list[bytes] = []
    try:
        solution = Solution(source, device, problem=Instance(problem), terms=TERMS)
    except KernelgaugeError:  # perhaps for want of data; the screen will tell
        return _built(source, [source.encode(errors="replace")])
    finally:
        device.end()
    if solution.triton and target.arch.startswith("sm_"):
        solution.triton.capability = int(target.arch.removeprefix("sm_"))
    for sizes in shapes:
        try:
            rehearsal = rehearse(solution, Instance(problem, sizes), device)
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
