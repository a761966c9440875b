"""The times that `check` reports while it is busy, beside a quiet timing of each solution by CUPTI alone.

python benchmarks/clock.py LIST [--problems KERNELBENCH_CHECKOUT]

The quiet timing shares no code with ours but the build. It flushes L2, waits, and calls; a call lasts from its first
work on the device to its last. Its time is the median of 50 calls, or of fewer where those would take over 0.1 s.
"""

import argparse
import contextlib
import statistics
import time
from pathlib import Path

import torch
from msgspec.structs import replace

from kernelgauge.checking.result import DEFAULT_TIMEOUT_S, make_terms
from kernelgauge.devices.choice import open_device
from kernelgauge.formats.lookup import Reading, find_problem, find_solution
from kernelgauge.formats.opening import open_workload
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.languages.triton.calls import Tally
from kernelgauge.service.batch import check_rows
from kernelgauge.service.lists import read_rows
from kernelgauge.service.local import LocalChecker, default_jobs
from kernelgauge.task.recipe import Recipe

MARK = "spin_kernel"
FAR = 0.03


def quiet_ms(row, device, flush):
    workload = open_workload(task := find_problem(row.problem), home=device.torch_device)
    solution = LoadedSolution(find_solution(row.solution, task), device, workload=workload)
    model, inputs = solution.model(workload, Recipe(), []), workload.inputs(Recipe(), device.torch_device).args
    with torch.no_grad(), solution.running(Tally()):
        for _ in range(3):
            started = time.perf_counter()
            model(*inputs)
            torch.cuda.synchronize()
        calls = max(3, min(50, int(0.1 / (time.perf_counter() - started))))
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            for _ in range(calls):
                flush.zero_()
                torch.cuda.synchronize()
                torch.cuda._sleep(500_000)  # while the host queues its launches
                model(*inputs)
                torch.cuda.synchronize()
                torch.cuda._sleep(0)
    events = profile.profiler.kineto_results.events()
    trace = sorted((e.start_ns(), e.duration_ns(), e.name()) for e in events if e.device_type().name == "CUDA")
    marks = [place for place, each in enumerate(trace) if MARK in each[2]]
    works = [trace[first + 1 : last] for first, last in zip(marks[::2], marks[1::2], strict=True)]
    return statistics.median(max(start + length for start, length, _ in work) - work[0][0] for work in works) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("list", type=Path)
    parser.add_argument("--problems", type=Path)
    arguments = parser.parse_args()
    rows = read_rows(arguments.list, arguments.problems)
    with contextlib.closing(LocalChecker("cuda", default_jobs("cuda"))) as checker:
        results = list(check_rows(checker, rows, make_terms(None, "fp32", DEFAULT_TIMEOUT_S, 0), Reading(), None))
    device, gaps = open_device("cuda"), []
    device.target = replace(device.target, supervised=False)
    flush = torch.empty(2**28, dtype=torch.uint8, device="cuda")
    for row, timing in ((row, result.timing) for row, result in zip(rows, results, strict=True) if result.timing):
        gaps.append(timing.time_ms / quiet_ms(row, device, flush) - 1)
        print(f"{row.solution.name[-48:]:48} {timing.time_ms:9.4f} ms by {timing.clock:6} {gaps[-1]:+.2%}", flush=True)
        if abs(gaps[-1]) > FAR:
            print("  its single calls:", *(f"{each:.4g}" for each in timing.samples_ms))
    sizes = sorted(map(abs, gaps))
    print(f"{device.name}, {len(sizes)} solutions that pass: they differ by {statistics.median(sizes):.2%}", end=" ")
    print(f"at the median, and by {sizes[len(sizes) * 19 // 20]:.2%} at the 95th percentile")


if __name__ == "__main__":
    main()
