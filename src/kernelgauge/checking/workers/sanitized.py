"""The process that compute-sanitizer watches: one call of a solution."""

import sys

import msgspec

from kernelgauge.base import cache
from kernelgauge.checking.sanitizer import FINISHED, Job
from kernelgauge.process.confinement import Allowance
from kernelgauge.process.confinement.inside import Inside


def main() -> None:
    allowance, has_own_root, job = msgspec.json.decode(sys.stdin.buffer.read(), type=tuple[Allowance, bool, Job])
    scratch, inside = allowance.scratch, Inside()
    cache.root()  # remembered. The check has built all that is needed, so reading will do.
    # Here and not in the launcher: CUDA writes to its own process's entry in /proc. And before torch starts threads.
    inside.keep_to(allowance, has_own_root=has_own_root)

    import torch

    from kernelgauge.build.builder import build
    from kernelgauge.devices.choice import open_device
    from kernelgauge.formats.opening import open_workload
    from kernelgauge.languages.load_inline import LoadInline
    from kernelgauge.languages.loading import LoadedSolution
    from kernelgauge.languages.triton.calls import Tally
    from kernelgauge.task.call import call_without_roles
    from kernelgauge.task.recipe import Recipe

    device = open_device("cuda")
    inside.filter_calls()
    target = msgspec.structs.replace(device.target, supervised=False)
    workload = open_workload(job.problem, job.sizes, device.torch_device)
    solution = LoadedSolution(
        job.solution, device, LoadInline(device, lambda each: build(each, target), scratch), workload
    )
    model, inputs = solution.model(workload, Recipe(), []), workload.inputs(Recipe(), device.torch_device)
    with solution.running(Tally()):
        call_without_roles(model, inputs, workload.differentiable(inputs))
    torch.cuda.synchronize()
    print(FINISHED, flush=True)
