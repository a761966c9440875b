"""`check`, warm and cold, beside KernelBench's harness (five trials, with timing).

python benchmarks/check.py KERNELBENCH_CHECKOUT RUN_FOLDER [--peer N] [--peers-at-once N]
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import harness

import kernelgauge
from kernelgauge import bundled
from kernelgauge.service.lists import read_rows


def cold_seconds(row):
    """One command with an empty cache, from start to exit."""
    with tempfile.TemporaryDirectory() as cache:
        started = time.perf_counter()
        command = [sys.executable, "-m", "kernelgauge", "check", row.problem, row.solution, "--device", "cuda"]
        subprocess.run(command, env={**os.environ, "KERNELGAUGE_CACHE": cache}, capture_output=True, check=True)
        return time.perf_counter() - started


def warm_seconds(row):
    started = time.perf_counter()
    # A comment makes the source new, or an earlier run's build would be in the cache.
    source = row.solution.read_text().replace("__global__", f"/* {time.time()} */ __global__", 1)
    result = kernelgauge.check(row.problem, source, device="cuda")
    seconds = time.perf_counter() - started
    print(f"{row.problem.stem[:30]:30} {result.verdict} in {seconds:.1f} s", flush=True)
    return seconds


def all_warm_seconds(rows):
    print(kernelgauge.check(bundled.PROBLEMS / "relu.py", bundled.SOLUTIONS / "relu.py", device="cuda").device)
    return list(map(warm_seconds, rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("solutions", type=Path)
    parser.add_argument("--peer", type=int, default=10, help="how many the harness judges, at a minute or more each")
    parser.add_argument("--peers-at-once", type=int, default=1, help="each takes two cores")
    arguments = parser.parse_args()
    rows = read_rows(arguments.solutions, arguments.checkout)
    cold = cold_seconds(rows[0])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:  # it ends, and frees the GPU's memory
        warm = pool.submit(all_warm_seconds, rows).result()
    print(f"median {statistics.median(warm):.1f} s a warm check; {cold:.1f} s for the first, cold", flush=True)

    def peer(row):
        theirs = harness.judge(arguments.checkout, row.problem.read_text(), row.solution.read_text(), timed=True)
        print(f"harness: {row.problem.stem}: {theirs}", flush=True)
        return harness.require_answer(theirs)["seconds"]

    with ThreadPoolExecutor(arguments.peers_at_once) as threads:
        peers = list(threads.map(peer, rows[: arguments.peer]))
    if ratios := [theirs / ours for theirs, ours in zip(peers, warm, strict=False) if theirs]:
        print(f"warm: {statistics.median(ratios):.0f} times faster than the harness, at the median of {len(ratios)}")
    if peers and peers[0]:
        print(f"cold: {peers[0] / cold:.1f} times faster, counting our start-up and not the harness's")


if __name__ == "__main__":
    main()
