"""The process that compute-sanitizer watches: one call of a solution."""

import sys
from pathlib import Path

import msgspec

from kernelgauge.build import cache, toolchain
from kernelgauge.checking.sanitizer import FINISHED, Job
from kernelgauge.worker.confinement import confine_to


def main() -> None:
    job, scratch = msgspec.json.decode(sys.stdin.buffer.read(), type=Job), Path.cwd()
    cache.root(), toolchain.fingerprint()  # remembered. The check has built all that is needed, so reading will do.
    # Here and not in the launcher: CUDA writes to its own process's entry in /proc. And before torch starts threads.
    confine_to(scratch, [Path(each) for each in sys.argv[1:]])

    import torch

    from kernelgauge.build.builder import build
    from kernelgauge.devices.choice import open_device
    from kernelgauge.devices.load_inline import LoadInline
    from kernelgauge.devices.solution import Solution
    from kernelgauge.problem.instance import Instance
    from kernelgauge.problem.recipe import Recipe

    device = open_device("cuda")
    target = msgspec.structs.replace(device.target, supervised=False)
    instance = Instance(job.problem, job.sizes)
    solution = Solution(job.solution, device, LoadInline(device, lambda each: build(each, target), scratch), instance)
    with torch.no_grad():
        solution.model(instance, Recipe(), [])(*instance.inputs(Recipe(), device.torch_device))
    torch.cuda.synchronize()
    print(FINISHED, flush=True)
