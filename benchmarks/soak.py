"""A flood of good and bad submissions against a server on the emulator, while its workers are killed, and once itself.

python benchmarks/soak.py [--submissions 1000] [--clients 32] [--jobs N] [--kill-every SECONDS]

Each submission has a seed and a number of its own, which its verdict must repeat. Exits with 1 if any is lost or
misjudged, or if memory grows.
It kills only the server that it started, and that server's descendants.
"""

import argparse
import contextlib
import random
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
from served import Served

PROBLEM = """import torch
class Model(torch.nn.Module):
    def forward(self, x): return -x
def get_inputs(): return [torch.rand(16)]
def get_init_inputs(): return []
"""
SOLUTION = "import ctypes, os, time, torch\nclass ModelNew(torch.nn.Module):\n    def forward(self, x):\n        {}\n"
# A kind's forward(), its verdict, and what the reason must hold. N is the submission's number.
HOSTILE = {
    "raises": ("raise ValueError('mine is N.')", "crash", "mine is N."),
    "faults": ("ctypes.string_at(0)", "crash", "its process"),
    "hangs": ("time.sleep(3600)", "timeout", ""),
    "floods output": ("while True: print('N' * 10000)", "timeout", ""),
    "floods memory": ("return bytearray(2**40)", "crash", ""),
    "exits": ("os._exit(7)", "crash", "its process"),
}
HONEST = {
    "right": ("return -x  # N", "pass", ""),
    "wrong": ("return torch.full_like(x, N.5)", "wrong", "is N.5"),
    "broken": ("return -x\nundefined_N_", "build_error", "undefined_N_"),
}
PATIENCE_S = 600
MOST_GROWTH = 1.25


def kind_of(number):
    """Every fifth is hostile."""
    name = list(HOSTILE)[number // 5 % len(HOSTILE)] if number % 5 == 4 else list(HONEST)[number % len(HONEST)]
    body, verdict, words = (HOSTILE | HONEST)[name]
    return name, body.replace("N", str(number)), verdict, words.replace("N", str(number))


def submit(client, number, tally):
    """What went wrong, if anything. A job is sent only until it is accepted: then the server must keep it."""
    name, body, verdict, words = kind_of(number)
    job = {"id": f"job-{number}", "problem": PROBLEM, "solution": SOLUTION.format(body), "seed": number}
    job["timeout"] = 1 if verdict == "timeout" else 120
    accepted, deadline = False, time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline:
        try:
            response = client.get(f"/jobs/{job['id']}") if accepted else client.post("/jobs", json=job)
        except httpx.TransportError:
            time.sleep(1)
            continue
        if response.status_code == 429:
            tally.append("told to wait")
            time.sleep(int(response.headers["Retry-After"]))
            continue
        if not response.is_success:
            return f"{number} ({name}) is lost: {response.text}"
        accepted = True
        if result := response.json()["result"]:
            tally.append(result["verdict"])
            right = (result["seed"], result["verdict"]) == (number, verdict) and words in result["reason"]
            return None if right else f"{number} ({name}) is misjudged: {result['verdict']}: {result['reason']}"
        time.sleep(1)
    return f"{number} ({name}) is lost: no verdict within {PATIENCE_S} s"


def memory_mb(server):
    """Of the server's own process, and of it with all its workers, counting shared pages once."""
    root, sizes = psutil.Process(server.process.pid), []
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            sizes.append(process.memory_full_info().pss / 1e6)
    return root.memory_info().rss / 1e6, sum(sizes)


def soak(submissions, clients, jobs, kill_every_s, seed=0):
    """The faults found, a tally of events, and samples of memory."""
    chance, tally, memory, over = random.Random(seed), [], [], threading.Event()
    with (
        tempfile.TemporaryDirectory() as state,
        Served(state, "--device", "cpu", "--jobs", jobs, "--queue", max(1, clients // 2)) as server,
        httpx.Client(base_url=server.url, timeout=60, trust_env=False, limits=httpx.Limits()) as client,
        ThreadPoolExecutor(clients) as threads,
    ):
        futures = [threads.submit(submit, client, number, tally) for number in range(submissions)]
        for future in futures:
            future.add_done_callback(lambda _: all(each.done() for each in futures) and over.set())
        next_kill = time.monotonic() + kill_every_s
        while not over.wait(min(1, kill_every_s / 2)):
            memory.append(memory_mb(server))
            if "servers killed" not in tally and sum(each.done() for each in futures) >= submissions // 3:
                server.process.kill()
                server.process.wait()
                server.start()
                tally.append("servers killed")
            elif time.monotonic() >= next_kill:
                with contextlib.suppress(psutil.Error, IndexError):
                    chance.choice(psutil.Process(server.process.pid).children(recursive=True)).kill()
                    tally.append("workers killed")
                next_kill = time.monotonic() + kill_every_s * chance.uniform(0.5, 1.5)
        return [fault for each in futures if (fault := each.result())], Counter(tally), memory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--submissions", type=int, default=1000)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--kill-every", type=float, default=5)
    arguments = parser.parse_args()
    started = time.perf_counter()
    faults, tally, memory = soak(arguments.submissions, arguments.clients, arguments.jobs, arguments.kill_every)
    print(
        f"{arguments.submissions} submissions from {arguments.clients} clients in {time.perf_counter() - started:.0f} s"
    )
    print(", ".join(f"{name} {count}" for name, count in sorted(tally.items())))
    # Both quarters come after the restart, which would hide a leak.
    quarter = max(1, len(memory) // 4)
    for name, series in zip(("server", "server and workers"), zip(*memory, strict=True), strict=True):
        early, late = statistics.median(series[-2 * quarter :][:quarter]), statistics.median(series[-quarter:])
        print(f"{name}: {early:.0f} MB in the third quarter, {late:.0f} MB in the last, {max(series):.0f} MB at most")
        faults += [f"The memory of the {name} grew."] * (late > early * MOST_GROWTH)
    print(*faults or ["None was lost or misjudged."], sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
