"""A warm `check` of each Triton solution, beside the time that Triton itself takes to compile and tune it.

python benchmarks/triton_check.py PROBLEM SOLUTION [PROBLEM SOLUTION ...] [--device cuda]

Triton's time is that of a first call less that of a second, in a new process with an empty cache, as a check has.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import kernelgauge
from kernelgauge import bundled
from kernelgauge.errors import KernelgaugeError

TARGET_S = 2


def compile_seconds(problem_path, solution_path, kind):
    """None if it doesn't run. With no GPU, it is only compiled."""
    from kernelgauge.devices.choice import open_device
    from kernelgauge.devices.facts import Conditions
    from kernelgauge.devices.solution import Solution
    from kernelgauge.devices.triton_calls import Tally
    from kernelgauge.problem.instance import Instance
    from kernelgauge.problem.recipe import Recipe
    from kernelgauge.problem.source import read_problem

    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = cache
        device, instance = open_device(kind), Instance(read_problem(problem_path))
        seconds = []
        try:
            solution = Solution(solution_path.read_text(), device, problem=instance)
            model = solution.counted(solution.model(instance, Recipe(), []), Tally(compile_only=True))
            inputs = instance.inputs(Recipe(), device.torch_device)
            for _ in range(2):
                started = time.perf_counter()
                if device.observe(model, inputs, Conditions())[1].error:
                    return None
                seconds.append(time.perf_counter() - started)
        except KernelgaugeError:
            return None
        return seconds[0] - seconds[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    arguments = parser.parse_args()
    pairs = list(zip(arguments.files[::2], arguments.files[1::2], strict=True))
    compiling = []
    for pair in pairs:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            compiling.append(pool.submit(compile_seconds, *pair, arguments.device).result())
    print(
        kernelgauge.check(bundled.PROBLEMS / "relu.py", bundled.SOLUTIONS / "relu.py", device=arguments.device).device
    )
    extra = []
    for (problem, solution), own in zip(pairs, compiling, strict=True):
        started = time.perf_counter()
        result = kernelgauge.check(problem, solution, device=arguments.device)
        seconds = time.perf_counter() - started
        beside = "it does not run" if own is None else f"Triton takes {own:.1f} s"
        print(f"{problem.stem[:40]:40} {result.verdict} in {seconds:.1f} s; {beside}", flush=True)
        extra += [seconds - own] if result.passed and own is not None else []
    if extra:
        print(
            f"median of the {len(extra)} that pass: {statistics.median(extra):.1f} s over Triton (target {TARGET_S} s)"
        )


if __name__ == "__main__":
    main()
