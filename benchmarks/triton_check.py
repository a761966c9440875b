"""A warm `check` of each Triton solution, beside the time that Triton itself takes to compile and tune it.

python benchmarks/triton_check.py KERNELBENCH_CHECKOUT [--device cuda]
python benchmarks/triton_check.py PROBLEM SOLUTION [PROBLEM SOLUTION ...] [--device cuda]

A checkout alone means the ten model-written solutions in triton_solutions.
Triton's time is that of a first call less that of a second, in a new process with an empty cache, as a check has.
"""

import argparse
import multiprocessing.forkserver
import os
import statistics
import tempfile
import time
from pathlib import Path

import kernelgauge
from kernelgauge import bundled
from kernelgauge.base.errors import KernelgaugeError
from kernelgauge.formats.opening import open_workload
from kernelgauge.service.lists import read_rows

SOLUTIONS = Path(__file__).parent / "triton_solutions"
# So many processes open the device and draw their inputs side by side. They are then timed one at a time.
AT_ONCE = 10
REST_S = 0.5  # for the next solution's process, which is started ahead


def compile_seconds(problem_path, solution_path, kind, wait_for_turn):
    """None if it doesn't run. With no GPU, it is only compiled."""
    from kernelgauge.devices.choice import open_device
    from kernelgauge.devices.facts import Conditions
    from kernelgauge.formats.readers.kernelbench import read_problem
    from kernelgauge.languages.loading import LoadedSolution
    from kernelgauge.languages.triton.calls import Tally
    from kernelgauge.task.recipe import Recipe

    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = cache
        device, workload = open_device(kind), open_workload(read_problem(problem_path))
        seconds = []
        try:
            solution = LoadedSolution(solution_path.read_text(), device, workload=workload)
            model = solution.model(workload, Recipe(), [])
            inputs = workload.inputs(Recipe(), device.torch_device).args
            wait_for_turn()
            for _ in range(2):
                started = time.perf_counter()
                with solution.running(Tally(compile_only=True)):
                    if device.observe(model, inputs, Conditions())[1].error:
                        return None
                seconds.append(time.perf_counter() - started)
        except KernelgaugeError:
            return None
        return seconds[0] - seconds[1]


def time_in_turn(parent, *arguments):
    def wait_for_turn():
        parent.send(True)
        parent.recv()

    parent.send(compile_seconds(*arguments, wait_for_turn))


def all_compile_seconds(pairs, kind, forks):
    """Nothing else runs while one is timed, which would make Triton look slower and the check's share smaller."""
    children = []
    for pair in pairs:
        ours, theirs = forks.Pipe()
        child = forks.Process(target=time_in_turn, args=(theirs, *pair, kind), daemon=True)
        child.start()
        theirs.close()
        children.append((child, ours))
    ready = [pipe.recv() for _, pipe in children]
    for (child, pipe), runs in zip(children, ready, strict=True):
        if runs:
            pipe.send(True)
        seconds = pipe.recv() if runs else None
        child.join()
        yield seconds


def timed_check(problem, solution, kind):
    time.sleep(REST_S)
    started = time.perf_counter()
    return kernelgauge.check(problem, solution, device=kind), time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    arguments = parser.parse_args()
    files, kind = arguments.files, arguments.device
    os.environ["KERNELGAUGE_CACHE"] = (cache := tempfile.TemporaryDirectory()).name
    if len(files) == 1 and files[0].is_dir():
        pairs = [(row.problem, row.solution) for row in read_rows(SOLUTIONS, files[0])]
    elif len(files) % 2 == 0:
        pairs = list(zip(files[::2], files[1::2], strict=True))
    else:
        parser.error("give the folder of a KernelBench checkout, or a solution after each problem")
    # The server imports these while the first check warms up. None of them touches CUDA.
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(["kernelgauge.checking.workers.runner", "kernelgauge.languages.triton.launches"])
    multiprocessing.forkserver.ensure_running()
    print(kernelgauge.check(bundled.PROBLEMS / "relu.py", bundled.SOLUTIONS / "relu.py", device=kind).device)
    compiling = []
    for start in range(0, len(pairs), AT_ONCE):
        compiling += all_compile_seconds(pairs[start : start + AT_ONCE], kind, forks)
    extra, repeated = [], []
    for (problem, solution), own in zip(pairs, compiling, strict=True):
        (result, first_s), (_, again_s) = (timed_check(problem, solution, kind) for _ in range(2))
        beside = "it does not run" if own is None else f"Triton takes {own:.2f} s"
        print(f"{problem.stem[:40]:40} {result.verdict} in {first_s:.2f} s, then {again_s:.2f}; {beside}", flush=True)
        if result.passed and own is not None:
            extra.append(first_s - own)
            repeated.append(again_s)
    if extra:
        medians = f"{statistics.median(extra):.2f} s over Triton, and {statistics.median(repeated):.2f} s repeated"
        print(f"median of the {len(extra)} that pass: {medians}")
    cache.cleanup()


if __name__ == "__main__":
    main()
