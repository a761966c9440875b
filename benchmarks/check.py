"""`check` on a warm checker, beside `triton.testing.do_bench` and KernelBench's harness (five trials, with timing).

python benchmarks/check.py KERNELBENCH_CHECKOUT RUN_FOLDER [--peer N]
"""

import argparse
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import harness

import kernelgauge
from kernelgauge import bundled
from kernelgauge.checking.batch import read_rows


def do_bench_ms(problem_path, solution_path):
    import torch
    import triton.testing
    from msgspec.structs import replace

    from kernelgauge.devices.choice import open_device
    from kernelgauge.devices.solution import Solution
    from kernelgauge.problem.instance import Instance
    from kernelgauge.problem.recipe import Recipe
    from kernelgauge.problem.source import read_problem

    device, instance = open_device("cuda"), Instance(read_problem(problem_path))
    device.target = replace(device.target, supervised=False)
    model = Solution(solution_path.read_text(), device).model(instance, Recipe(), [])
    inputs = instance.inputs(Recipe(), device.torch_device)
    with torch.no_grad():
        return triton.testing.do_bench(lambda: model(*inputs), return_mode="median")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("solutions", type=Path)
    parser.add_argument("--peer", type=int, default=10, help="how many the harness judges, at minutes each")
    arguments = parser.parse_args()
    rows = read_rows(arguments.solutions, arguments.checkout)
    # Before the checker starts, and in a process that ends, so that neither takes the other's memory.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        benched = [pool.submit(do_bench_ms, row.problem, row.solution).result() for row in rows]
    kernelgauge.check(bundled.PROBLEMS / "relu.py", bundled.SOLUTIONS / "relu.py", device="cuda")
    seconds = []
    for row, expected_ms in zip(rows, benched, strict=True):
        started = time.perf_counter()
        # A comment makes the source new, or do_bench's build would be in the cache.
        source = row.solution.read_text().replace("__global__", f"/* {started} */ __global__", 1)
        result = kernelgauge.check(row.problem, source, device="cuda")
        seconds.append(time.perf_counter() - started)
        detail = result.reason
        if result.timing:
            detail = f"{result.timing.time_ms:.3f} ms, {result.timing.time_ms / expected_ms - 1:+.1%} against do_bench"
        print(f"{row.problem.stem[:30]:30} {result.verdict} in {seconds[-1]:.1f} s: {detail}", flush=True)
    print(f"median {statistics.median(seconds):.1f} s a check, on {result.device}")
    ratios = []
    for row, ours in list(zip(rows, seconds, strict=True))[: arguments.peer]:
        theirs = harness.judge(arguments.checkout, row.problem.read_text(), row.solution.read_text(), timed=True)
        print(f"harness: {row.problem.stem}: {theirs}", flush=True)
        ratios += [theirs["seconds"] / ours] if theirs["seconds"] else []
    if ratios:
        print(f"{statistics.median(ratios):.0f} times faster than the harness, at the median of {len(ratios)}")


if __name__ == "__main__":
    main()
