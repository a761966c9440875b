"""What the server adds to a check; and on a GPU, its verdicts a minute beside KernelBench's harness.

python benchmarks/server.py [--against KERNELBENCH_CHECKOUT LIST...] [--copies N...] [--peer N] [--jobs N]
    [--limit SECONDS] [--enough RATIO]

A list is as for `check --batch`. They go one after another, each with its number of copies. Each copy of a solution has
other names for its kernels, so that no cache knows it. Copies have the same machine code, so the spread of their times
is the clock's own, under full load. The harness is given the first copies in CUDA of the first list.
"""

import argparse
import itertools
import os
import re
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
import httpx
from served import Served

from kernelgauge import bundled
from kernelgauge.process.machine import usable_cores
from kernelgauge.service.lists import read_rows

RELU = {"problem": (bundled.PROBLEMS / "relu.py").read_text(), "solution": (bundled.SOLUTIONS / "relu.py").read_text()}
IMPORTS_S = 20


def added_ms(client, checks):
    """A client's wait, less the time that the server's metrics say the check itself took."""

    def checking_s():
        return float(re.search(r"^kernelgauge_check_seconds_sum (\S+)", client.get("/metrics").text, re.MULTILINE)[1])

    added = []
    for _ in range(checks):
        before, started = checking_s(), time.perf_counter()
        verdict = client.post("/check", json=RELU).json()["verdict"]
        waited_s = time.perf_counter() - started
        added.append((waited_s - (checking_s() - before)) * 1e3)
        assert verdict == "pass", verdict
    return added


def renamed(solution, number):
    names = re.findall(r"(?:@triton\.jit\s+def|__global__\s+void)\s+(?:__launch_bounds__\(.*?\)\s*)?(\w+)", solution)
    if not names:
        raise SystemExit("A solution has no kernel to rename, so its copies would not be new.")
    return re.sub(rf"\b({'|'.join(names)})\b", rf"\1_{number}", solution)


def ours(client, pairs, copies):
    started = time.perf_counter()
    checks = [{"problem": problem, "solution": solution} for problem, solution in pairs]
    results = client.post("/batch", json={"checks": checks}).raise_for_status().json()["results"]
    seconds, verdicts = time.perf_counter() - started, Counter(each["verdict"] for each in results)
    timings = [each["timing"] for each in results]
    own_s = sum(sum(each["samples_ms"]) for each in timings if each) / 1e3
    rate = (len(pairs) - verdicts["inconclusive"]) / seconds * 60
    print(f"server: {rate:.1f} verdicts a minute, {dict(verdicts)}")
    print(f"  {seconds:.1f} s, of which the solutions' timed calls took {own_s:.1f}")
    for start in range(0, len(results), copies):
        if len(timed := list(filter(None, timings[start : start + copies]))) > 1:
            mean = statistics.fmean(times := [each["time_ms"] for each in timed])
            clocks = dict(Counter(each["clock"] for each in timed))
            print(f"  {mean:9.4f} ms, with a deviation of {statistics.stdev(times) / mean:.2%}, {clocks}", flush=True)
    return rate


def theirs(checkout, pairs, cores, limit_s):
    """A process for each: builds go side by side, and the GPU judges one at a time. Their first imports don't count.

    If time runs out, all count as judged by then, which can only flatter the harness.
    """
    deadline = time.time() + limit_s

    def judge(pair):
        found = harness.judge(checkout, *pair, timed=True, turns=turns, limit_s=max(0.001, deadline - time.time()))
        if found["compiled"] is None:
            verdict = harness.OUT_OF_TIME if found["detail"] == harness.OUT_OF_TIME else "no answer"
        else:
            verdict = "pass" if found.get("correctness") else "fail"
        print(f"  {time.time() - deadline + limit_s:.0f} s: {verdict} {found.get('detail', '')!r:.320}", flush=True)
        return verdict

    with tempfile.TemporaryDirectory() as turns, ThreadPoolExecutor(cores) as threads:
        verdicts = Counter(threads.map(judge, pairs))
        starts = sorted(each.stat().st_mtime for each in Path(turns).iterdir())
    if not starts or set(verdicts) == {"no answer"}:
        raise SystemExit("The harness does not run here.")
    seconds = time.time() - max(starts[:cores])
    print(f"harness: {seconds:.1f} s, {dict(verdicts)}", flush=True)
    return len(pairs) / seconds * 60, harness.OUT_OF_TIME in verdicts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", nargs="+", type=Path, default=[], metavar=("CHECKOUT", "LIST"))
    parser.add_argument("--copies", type=int, nargs="+", default=[8], help="of each solution")
    parser.add_argument("--peer", type=int, default=16, help="how many the harness is given")
    parser.add_argument("--checks", type=int, default=20, help="for what the server adds")
    parser.add_argument("--jobs", type=int, help="the server's")
    parser.add_argument("--limit", type=float, default=360, help="seconds for the harness; past it, a bound is given")
    parser.add_argument("--enough", type=float, default=100, help="or until it has taken this many times as long")
    arguments = parser.parse_args()
    checkout, *lists = arguments.against or [None]
    numbers, batches = itertools.count(), []
    for path, copies in zip(lists, itertools.cycle(arguments.copies)):
        rows = [row for row in read_rows(path, checkout) for _ in range(copies)]
        pairs = [(row.problem.read_text(), renamed(row.solution.read_text(), next(numbers))) for row in rows]
        batches.append((pairs, copies))
    with tempfile.TemporaryDirectory() as folder:
        if batches:
            os.environ["KERNELGAUGE_CACHE"] = str(Path(folder, "cache"))  # both sides build every solution
        with (
            Served(Path(folder, "state"), *["--jobs", arguments.jobs] * bool(arguments.jobs)) as server,
            httpx.Client(base_url=server.url, timeout=None, trust_env=False) as client,
        ):
            added, device = added_ms(client, arguments.checks), client.get("/health").json()["device"]
            print(
                f"{device}: the server adds {statistics.median(added):.1f} ms at the median, {max(added):.1f} at most"
            )
            if not batches:
                return
            rate, *_ = [ours(client, *each) for each in batches]
    pairs, copies = batches[0]
    pairs = [each for i in range(copies) for each in pairs[i::copies] if "__global__" in each[1]][: arguments.peer]
    if not pairs:
        return
    limit_s = min(arguments.limit, IMPORTS_S + arguments.enough * len(pairs) / rate * 60)
    peer, cut_short = theirs(checkout, pairs, usable_cores(), limit_s)
    ratio = f"{'at least ' * cut_short}{rate / peer:.1f} times"
    print(f"{rate:.1f} verdicts a minute against {peer:.1f}: {ratio}, on {usable_cores()} cores")


if __name__ == "__main__":
    main()
