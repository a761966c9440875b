"""Mutants judged a minute at the stated sizes: a whole audit from an empty cache, then KernelBench's harness.

python benchmarks/judging.py KERNELBENCH_CHECKOUT SOLUTIONS_FOLDER --out NEW_RUN [--peer N]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness

from kernelgauge.analysis.export import export_mutant
from kernelgauge.run.store import load_run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("solutions", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--peer", type=int, default=2, help="how many exported mutants the harness judges")
    arguments = parser.parse_args()
    if arguments.out.exists():
        parser.error("--out exists, and a resumed run would look faster than it is")
    audit = [
        "audit",
        arguments.checkout / "KernelBench/level1",
        "--solution",
        arguments.solutions,
        "--out",
        arguments.out,
    ]
    with tempfile.TemporaryDirectory() as cache:
        started = time.perf_counter()
        command = [sys.executable, "-m", "kernelgauge", *audit, "--device", "cuda"]
        subprocess.run(command, env={**os.environ, "KERNELGAUGE_CACHE": cache}, check=True)
        seconds = time.perf_counter() - started
    run = load_run(arguments.out)
    # Only those that ran at the stated size count, though the time covers the rest, and the witness search too.
    judged = [(matrix, mutant) for matrix in run.matrices for mutant in matrix.mutants if mutant.id in matrix.cells]
    ours = 60 * len(judged) / seconds
    print(f"kernelgauge: {len(judged)} mutants in {seconds:.0f} s, {ours:.0f} a minute", flush=True)

    def peer(pair):
        matrix, mutant = pair
        result = harness.judge(arguments.checkout, matrix.audited.subject.problem.source, export_mutant(run, mutant.id))
        print(f"harness: {matrix.name} {mutant.id}: {result}", flush=True)
        return harness.require_answer(result)["seconds"]

    # Ids are hashes, so the lowest are a fair sample. Each is timed by itself, and two leave most cores idle.
    with ThreadPoolExecutor(2) as pool:
        times = [each for each in pool.map(peer, sorted(judged, key=lambda pair: pair[1].id)[: arguments.peer]) if each]
    if times:
        theirs = 60 * len(times) / sum(times)
        print(f"harness: {theirs:.2f} a minute. kernelgauge judges {ours / theirs:.0f} times as many.")


if __name__ == "__main__":
    main()
