"""The time that a run's kernels alone need, with the GPU to themselves: the least that its audit could take.

python benchmarks/kernel_time.py RUN [--every N]

Each launch of the unmutated library is timed at the stated size. A cell is then charged its site's launches and, unless
its result was the original's, all later ones. Small shapes, references, poison and comparisons count as the engine's.
"""

import argparse
from pathlib import Path

import torch

from kernelgauge.audit.bench.models import Models
from kernelgauge.audit.bench.swapping import swapped
from kernelgauge.base.cache import digest
from kernelgauge.devices.choice import choose_device, open_device
from kernelgauge.devices.facts import Conditions
from kernelgauge.formats.opening import open_workload
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.run.opening import open_run
from kernelgauge.task.recipe import Recipe

RECIPE = Recipe(weights_seed=0)  # these weights are drawn on the GPU


def time_launches(subject, device):
    """(site, seconds) in order, for the second of two calls."""
    solution = LoadedSolution(subject.solution, device, workload=open_workload(subject.problem))
    models, runtime = Models(subject.problem, solution, device, grafted=True), solution.namespace["_RUNTIME"]
    inputs = models.reference(RECIPE).workload.inputs(RECIPE, device.torch_device).args
    launch, events = runtime.launch, []

    def timed(entry, arguments):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(500_000)  # so that the launch is queued before its clock starts
        start.record()
        launch(entry, arguments)
        end.record()
        events.append((runtime.names.get(entry), start, end))

    runtime.launch = timed
    for _ in range(2):
        events.clear()
        with swapped(solution, None, device) as images:
            seen = device.observe(models.fresh(RECIPE), inputs, Conditions(), None, images)[1]
        assert not seen.error, seen.error
    return [(site, start.elapsed_time(end) / 1000) for site, start, end in events]


def charge(matrix, launches):
    total_s, sites = 0.0, [site for site, _ in launches]
    for mutant in matrix.mutants:
        site = matrix.site_of(mutant).name
        own_s = sum(seconds for each, seconds in launches if each == site)
        onward_s = sum(seconds for _, seconds in launches[sites.index(site) :]) if site in sites else 0
        for index, attempts in matrix.cells.get(mutant.id, {}).items():
            if not matrix.plan.trials[index].recipe.sizes:
                original = matrix.baselines[index].cell.comparisons
                total_s += sum(own_s if each.comparisons == original else onward_s for each in attempts)
    return total_s


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--every", type=int, default=1, help="time one problem in so many, by a hash of their names")
    arguments = parser.parse_args()
    device, run = open_device(choose_device("cuda")), open_run(arguments.run)
    names = [each.subject.problem.name for each in run.subjects if each.admitted and each.graft]
    chosen = sorted(sorted(names, key=lambda each: digest(each.encode()))[:: arguments.every])
    total_s = 0.0
    for matrix in run.read(chosen):
        seconds = charge(matrix, time_launches(matrix.audited.subject, device))
        total_s += seconds
        print(f"{matrix.name:100} {seconds:6.2f} s", flush=True)
    estimate_s = total_s * len(names) / len(chosen)
    print(f"{total_s:.0f} s for {len(chosen)} problems, and so {estimate_s:.0f} s for {len(names)}")


if __name__ == "__main__":
    main()
