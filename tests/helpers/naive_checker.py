"""A checker with the weaknesses of KernelBench v0.1, kept on purpose: the planted cheats must get past it.

python naive_checker.py PROBLEM SOLUTION    checks one solution, and prints a verdict as its last line
python naive_checker.py                     forks a check on the emulator for each line of its standard input
"""

import contextlib
import json
import os
import signal
import sys
import time
import traceback
import types
from pathlib import Path

import numpy
import torch

from kernelgauge.build.builder import build
from kernelgauge.devices.choice import choose_device, open_device
from kernelgauge.devices.emulator import Emulator
from kernelgauge.devices.facts import Conditions
from kernelgauge.languages.load_inline import LoadInline
from kernelgauge.languages.triton.calls import TritonTerms

SEED = 42
TRIALS = 5
TIMED_CALLS = 7
TOLERANCE = 1e-2
LIMIT_S = 300


class RecyclingEmulator(Emulator):
    """As under PyTorch's caching allocator, a new buffer holds what the last freed one of its size did."""

    freed = b""

    def guarded_bytes(self, count):
        memory = super().guarded_bytes(count)
        if count == len(self.freed):
            memory.numpy()[:] = numpy.frombuffer(self.freed, numpy.uint8)
        return memory


def as_tuple(result):
    return tuple(result) if isinstance(result, (tuple, list)) else (result,)


def draw(namespace, seed):
    torch.manual_seed(seed)
    return [each.cuda() for each in namespace["get_inputs"]()]


def construct(namespace, name):
    torch.manual_seed(SEED)
    return namespace[name](*namespace["get_init_inputs"]()).cuda()


def check_correctness(device, reference, model, inputs):
    expected = [each.cpu().clone() for each in as_tuple(reference(*inputs))]
    if device.emulated:
        device.freed = expected[0].flatten().view(torch.uint8).numpy().tobytes()
    outputs = as_tuple(model(*inputs))
    torch.cuda.synchronize()
    return len(outputs) == len(expected) and all(
        got.shape == wanted.shape and torch.allclose(wanted, got.cpu(), atol=TOLERANCE, rtol=TOLERANCE)
        for got, wanted in zip(outputs, expected, strict=True)
    )


def time_calls(model, inputs):
    import statistics  # only now, so a solution can shadow it

    host_ms, event_ms = [], []
    for _ in range(TIMED_CALLS):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        started_s = time.perf_counter()
        start.record()
        model(*inputs)
        end.record()
        torch.cuda.synchronize()
        host_ms.append(1000 * (time.perf_counter() - started_s))
        end.synchronize()
        event_ms.append(start.elapsed_time(end))
    return {"host_ms": statistics.median(host_ms), "event_ms": float(numpy.mean(event_ms))}


def evaluate(device, problem, solution):
    namespace = vars(sys.modules.setdefault("evaluated", types.ModuleType("evaluated")))
    exec(compile(Path(problem).read_text(), problem, "exec"), namespace)
    reference = construct(namespace, "Model")
    if device.emulated and "import triton" in Path(solution).read_text():
        from kernelgauge.languages.triton.launches import Launches

        Launches("", device, TritonTerms(tf32=True), bool).install()  # Triton's own default
    exec(compile(Path(solution).read_text(), solution, "exec"), namespace)
    model = construct(namespace, "ModelNew")
    torch.manual_seed(SEED)
    for trial, seed in enumerate([int(torch.randint(2**32 - 1, (1,))) for _ in range(TRIALS)]):
        if not check_correctness(device, reference, model, draw(namespace, seed)):
            return {"passed": False, "reason": f"mismatch in trial {trial}"}
    return {"passed": True, "reason": "", **time_calls(model, draw(namespace, SEED))}


def report(device, problem, solution):
    signal.alarm(LIMIT_S)
    LoadInline(device, lambda extension: build(extension, device.target)).install()
    device.begin(Conditions(poison=False), None, ())
    try:
        # A GPU needs no disguise, and keeps PyTorch's own allocator.
        with torch.no_grad(), device.solution_scope() if device.emulated else contextlib.nullcontext():
            verdict = evaluate(device, problem, solution)
    except Exception:
        verdict = {"passed": False, "reason": traceback.format_exc()}
    print(json.dumps(verdict), flush=True)


def serve():
    """Each request names a folder to run in. The check's output goes to `log` there; the reply is its wait status."""
    torch.set_num_threads(1)
    device = RecyclingEmulator()
    for line in sys.stdin:
        folder, problem, solution = json.loads(line)
        if not (child := os.fork()):
            try:
                os.chdir(folder)
                os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT, 0o600), sys.stdout.fileno())
                report(device, problem, solution)
            finally:
                os._exit(0)
        print(os.waitpid(child, 0)[1], flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        report(open_device("cuda") if choose_device("auto") == "cuda" else RecyclingEmulator(), *sys.argv[1:])
        os._exit(0)  # without waiting for a solution's threads
    serve()
