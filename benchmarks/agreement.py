"""Is the `kernelbench` protocol true to the real harness? Runs exported mutants through it, half of them survivors.

python benchmarks/agreement.py KERNELBENCH_CHECKOUT RUN [--count 32]
"""

import argparse
import itertools
import math
import os
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness

from kernelgauge.analysis.export import export_mutant
from kernelgauge.analysis.listing import list_mutants
from kernelgauge.formats.opening import open_workload
from kernelgauge.run.store import load_run
from kernelgauge.task.cost import measure_cost
from kernelgauge.trials.protocols import find_protocol

BYTES_PER_ELEMENT = 14  # the harness holds the inputs, both outputs and allclose's temporaries


def spread(rows, count):
    """Taking turns over families, and within each in the order of their ids, which are hashes."""
    families = {}
    for row in sorted(rows, key=lambda row: row.id):
        families.setdefault(row.family, []).append(row)
    return [row for turn in itertools.zip_longest(*families.values()) for row in turn if row][:count]


class GpuMemory:
    """Several harnesses share the GPU. One that ran out of memory would report a wrong kernel."""

    def __init__(self, total):
        self._total = self._free = total
        self._changed = threading.Condition()

    def run(self, needed, work):
        needed = min(needed, self._total)
        with self._changed:
            self._changed.wait_for(lambda: self._free >= needed)
            self._free -= needed
        try:
            return work()
        finally:
            with self._changed:
                self._free += needed
                self._changed.notify_all()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("--count", type=int, default=32)
    parser.add_argument("--problems", nargs="*", default=[""], help="only those whose names hold one of these")
    parser.add_argument("--gpu-gb", type=float, default=70, help="the GPU memory that the harnesses may share")
    arguments = parser.parse_args()
    run = load_run(arguments.run)
    problems = {matrix.name: matrix.audited.subject.problem for matrix in run.matrices}
    rows = [row for row in list_mutants(run, None, "measured", "general") if row.status == "witnessed"]
    rows = [row for row in rows if any(part in row.problem for part in arguments.problems)]
    # The harness has no guard bands, so a mutant that writes out of bounds at the stated size stays off its GPU.
    straying = {
        mutant
        for matrix in run.matrices
        for mutant, cells in matrix.cells.items()
        if cells[0][0].observation.stray_writes or (1 in cells and cells[1][0].observation.stray_writes)
    }
    rows = [row for row in rows if row.id not in straying]
    missed = {row.id for row in list_mutants(run, find_protocol("kernelbench"), "measured", "general")}
    chosen = spread([row for row in rows if row.id in missed], math.ceil(arguments.count / 2))
    chosen += spread([row for row in rows if row.id not in missed], arguments.count // 2)
    needs = {
        name: 2e9 + BYTES_PER_ELEMENT * measure_cost(open_workload(problem)).elements
        for name, problem in problems.items()
    }
    memory, cores = GpuMemory(arguments.gpu_gb * 1e9), threading.Semaphore(os.cpu_count() * 3 // 4)

    def judge(row):
        sources = arguments.checkout, problems[row.problem].source, export_mutant(run, row.id)
        with tempfile.TemporaryDirectory() as folder:
            with cores:
                harness.require_answer(harness.judge(*sources, build_folder=folder, build_only=True))
            result = memory.run(needs[row.problem], lambda: harness.judge(*sources, build_folder=folder))
        agrees = result["compiled"] is True and result["correctness"] == (row.id in missed)
        predicted = "passes" if row.id in missed else "fails"
        line = f"{'agrees ' if agrees else 'DIFFERS'} {row.id} {row.problem} {row.rule} {predicted}: {result['detail']}"
        print(f"{line}\n", end="", flush=True)  # one write, since threads share the stream
        return agrees

    started = time.perf_counter()
    with ThreadPoolExecutor(len(chosen)) as pool:
        agreed = sum(pool.map(judge, sorted(chosen, key=lambda row: -needs[row.problem])))
    print(f"{agreed} of {len(chosen)} agree, in {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    main()
