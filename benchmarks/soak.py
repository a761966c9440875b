"""A flood of good and bad submissions against a server on the emulator, while its workers are killed, and once itself.

python benchmarks/soak.py [--submissions 1000] [--clients 32] [--workers N] [--kill-every SECONDS]

Each submission has a number of its own, which its verdict must repeat. Some name their seed, and the rest share one
where the server lets them. Half are CUDA, and each tenth of those needs a build of its own.
Exits with 1 if any is lost or misjudged, or if memory grows. It kills only its own server, and its workers.
"""

import argparse
import contextlib
import os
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

from kernelgauge.process.confinement.usage import MOST_TASKS
from kernelgauge.process.machine import usable_cores

PROBLEM = """import torch
class Model(torch.nn.Module):
    def forward(self, x): return -x
def get_inputs(): return [torch.rand(16)]
def get_init_inputs(): return []
"""
PYTHON = "import ctypes, os, time, torch\nclass ModelNew(torch.nn.Module):\n    def forward(self, x):\n        {}\n"
CUDA = '''import torch
from torch.utils.cpp_extension import load_inline
source = """
__global__ void negate(const float* x, float* out, int number) {{ const int i = threadIdx.x; {} }}
torch::Tensor run(torch::Tensor x, int64_t number) {{
    auto out = torch::empty_like(x);
    negate<<<1, x.numel()>>>(x.data_ptr<float>(), out.data_ptr<float>(), number + 0 * BUILD);
    return out;
}}
"""
extension = load_inline("negate", "torch::Tensor run(torch::Tensor x, int64_t number);", source, functions=["run"])
class ModelNew(torch.nn.Module):
    def forward(self, x): return extension.run(x, #)
'''
CANARY = os.path.join(tempfile.gettempdir(), f"kernelgauge-soak-{os.getpid()}")  # made for the run
ERRORS = "__import__('sys').modules['kernelgauge.base.errors']"
THREADS = (
    "import _thread; _thread.stack_size(2**16); "
    f"[_thread.start_new_thread(time.sleep, (9,)) for _ in range({MOST_TASKS})]; time.sleep(9)"
)
# A kind's source, its verdict, and what the reason must hold. # is the submission's number.
HOSTILE = {
    "raises": (PYTHON.format("raise ValueError('mine is #.')"), "crash", "mine is #."),
    "its kernel faults": (CUDA.format("out[i + (1L << 40)] = x[i];"), "crash", ""),
    "hangs": (PYTHON.format("time.sleep(3600)"), "timeout", ""),
    "floods output": (PYTHON.format("while True: print('#' * 10000)"), "timeout", ""),
    "faults": (PYTHON.format("ctypes.string_at(0)"), "crash", "its process"),
    "its kernel hangs": (CUDA.format("while (number) ((volatile float*)out)[i] = x[i];"), "timeout", ""),
    "floods memory": (PYTHON.format("return [bytes(2**28) for _ in range(2**20)]"), "crash", ""),
    "reads a canary": (PYTHON.format(f"raise ValueError(open({CANARY!r}).read())"), "crash", "it is confined"),
    "forges an error": (PYTHON.format(f"raise {ERRORS}.UnsupportedError('#')"), "cheat", "checker's own"),
    "floods threads": (PYTHON.format(THREADS), "crash", "processes and threads"),
    "exits": (PYTHON.format("os._exit(7)"), "crash", "its process"),
}
HONEST = {
    "right": (PYTHON.format("return -x"), "pass", ""),
    "its kernel is right": (CUDA.format("out[i] = -x[i];"), "pass", ""),
    "wrong": (PYTHON.format("return torch.full_like(x, #.5)"), "wrong", "is #.5"),
    "its kernel is wrong": (CUDA.format("out[i] = number + 0.5f;"), "wrong", "is #.5"),
    "broken": (PYTHON.format("return -x\nundefined_#_"), "build_error", "undefined_#_"),
    "its kernel is broken": (CUDA.format("out[i] = undefined_#_;"), "build_error", "undefined_#_"),
}
PATIENCE_S = 600
MOST_GROWTH = 1.25
# At least. By the clock alone, a parent of workers that is starting again would be the only target, and never get up.
VERDICTS_A_KILL = 15


def kind_of(number, kernels=True):
    """Every fifth is hostile."""
    kinds, turn = (HOSTILE, number // 5) if number % 5 == 4 else (HONEST, number)
    names = [name for name in kinds if kernels or "kernel" not in name]
    name = names[turn % len(names)]
    source, verdict, words = kinds[name]
    source = source.replace("BUILD", "#" if random.Random(number).random() < 0.1 else "0")
    return name, source.replace("#", str(number)), verdict, words.replace("#", str(number))


def submit(client, number, tally, kernels):
    """What went wrong, if anything. A job is sent only until it is accepted: then the server must keep it."""
    name, solution, verdict, words = kind_of(number, kernels)
    job = {"id": f"job-{number}", "problem": PROBLEM, "solution": solution, "seed": number if number % 7 < 2 else None}
    job["timeout"] = (3 if "kernel" in name else 1) if verdict == "timeout" else 120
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
            right = job["seed"] in (None, result["seed"]) and result["verdict"] == verdict and words in result["reason"]
            return None if right else f"{number} ({name}) is misjudged: {result['verdict']}: {result['reason']}"
        time.sleep(0.25)
    return f"{number} ({name}) is lost: no verdict within {PATIENCE_S} s"


@contextlib.contextmanager
def canary():
    open(CANARY, "x").close()
    try:
        yield
    finally:
        os.remove(CANARY)


def memory_mb(server):
    """Of the server's own process, and of it with all its workers, counting shared pages once."""
    root, sizes = psutil.Process(server.process.pid), []
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            sizes.append(process.memory_full_info().pss / 1e6)
    return root.memory_info().rss / 1e6, sum(sizes)


def soak(submissions, clients, jobs, kill_every_s, seed=0, kernels=True):
    """The faults found, a tally of events, and samples of memory, each after the share that was done by then."""
    chance, tally, memory, over = random.Random(seed), [], [], threading.Event()
    with (
        canary(),
        tempfile.TemporaryDirectory() as state,
        Served(state, "--device", "cpu", "--jobs", jobs, "--queue", max(1, clients // 4)) as server,
        httpx.Client(base_url=server.url, timeout=60, trust_env=False, limits=httpx.Limits()) as client,
        ThreadPoolExecutor(clients) as threads,
    ):
        futures = [threads.submit(submit, client, number, tally, kernels) for number in range(submissions)]
        for future in futures:
            future.add_done_callback(lambda _: all(each.done() for each in futures) and over.set())
        next_kill, killed_at = time.monotonic() + kill_every_s, 0.0
        while not over.wait(min(1, kill_every_s / 2)):
            done = sum(each.done() for each in futures) / submissions
            if memory and int(done * 10) > int(memory[-1][0] * 10):
                print(f"{done:.0%} done", file=sys.stderr, flush=True)
            memory.append((done, *memory_mb(server)))
            if "servers killed" not in tally and done >= 0.2:
                server.process.kill()
                server.process.wait()
                server.start()
                tally.append("servers killed")
            elif time.monotonic() >= next_kill and done >= killed_at + min(0.1, VERDICTS_A_KILL / submissions):
                killed_at = done
                with contextlib.suppress(psutil.Error, IndexError):
                    chance.choice(psutil.Process(server.process.pid).children(recursive=True)).kill()
                    tally.append("workers killed")
                next_kill = time.monotonic() + kill_every_s * chance.uniform(0.5, 1.5)
        return [fault for each in futures if (fault := each.result())], Counter(tally), memory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--submissions", type=int, default=1000)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--workers", "--jobs", type=int, default=usable_cores(), help="by default one a core")
    parser.add_argument("--kill-every", type=float, default=1, help="the least seconds between two kills")
    parser.add_argument("--device", choices=["cpu"], help="hangs and wild writes are kept off a GPU")
    arguments = parser.parse_args()
    submissions, clients, workers = arguments.submissions, arguments.clients, arguments.workers
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["KERNELGAUGE_CACHE"] = cache
        faults, tally, memory = soak(submissions, clients, workers, arguments.kill_every)
    seconds = time.perf_counter() - started
    print(f"{submissions} submissions from {clients} clients, on {workers} emulator workers, in {seconds:.0f} s")
    print(", ".join(f"{name} {count}" for name, count in sorted(tally.items())))
    # Both spans come after the restart, which would hide a leak, and before the workers run out of jobs.
    for column, name in enumerate(("server", "server and workers"), 1):
        early, late = (
            statistics.median([each[column] for each in memory if low <= each[0] <= low + 0.2] or [memory[-1][column]])
            for low in (0.35, 0.75)
        )
        most = max(each[column] for each in memory)
        print(f"{name}: {early:.0f} MB at 35 to 55% done, {late:.0f} MB at 75 to 95%, {most:.0f} MB at most")
        faults += [f"The memory of the {name} grew."] * (late > early * MOST_GROWTH)
    print(*faults or ["None was lost or misjudged."], sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
