"""The library's GEMM and convolutions beside PyTorch's, TF32 off, at KernelBench's median shapes (levels 1 and 2).

python benchmarks/library.py KERNELBENCH [--all] [--tiny]
"""

import argparse
import collections
import math
import multiprocessing
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

import torch

from kernelgauge.base.errors import KernelgaugeError
from kernelgauge.build import runtime
from kernelgauge.build.artifacts import Extension
from kernelgauge.build.builder import build
from kernelgauge.compat.dispatch import EagerDispatchMode
from kernelgauge.devices.choice import choose_device, open_device
from kernelgauge.devices.facts import Conditions
from kernelgauge.devices.module import Module
from kernelgauge.formats.lookup import problem_files
from kernelgauge.formats.opening import open_workload
from kernelgauge.formats.readers.kernelbench import read_problem
from kernelgauge.library.catalogue import kernel_source
from kernelgauge.library.loading import declaration_of
from kernelgauge.library.operators import convolution, products
from kernelgauge.task.placement import Placement
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.workload import META

HANDLERS = {"mm": products.mm, "bmm": products.mm, "addmm": products.addmm, "convolution": convolution.convolution}
TARGET_TFLOPS, TARGET_SHARE = 10, 0.25
LARGEST_ERROR = 1e-4  # of the largest output. Past it, a speed counts for nothing.
REPEATS = 3


class Layout(NamedTuple):
    shape: tuple[int, ...]
    transposed: bool

    def draw(self, device):
        if self.transposed:
            return torch.randn(*self.shape[:-2], self.shape[-1], self.shape[-2], device=device).mT
        return torch.randn(self.shape, device=device)


class Call(NamedTuple):
    kind: str
    flops: int
    problem: str
    operator: str
    arguments: tuple

    def draw(self, device):
        return [each.draw(device) if isinstance(each, Layout) else each for each in self.arguments]

    def describe(self):
        shapes = [each for each in self.arguments if isinstance(each, Layout) and len(each.shape) > 1]
        text = " by ".join("x".join(map(str, each.shape)) + "T" * each.transposed for each in shapes)
        return text + (f", stride {self.arguments[3][-1]}" if self.operator == "convolution" else "")


class Recorder(EagerDispatchMode):
    def __init__(self, problem):
        super().__init__()
        self.problem, self.calls = problem, []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        name = func.overloadpacket.__name__
        if name in HANDLERS:
            if name == "convolution":  # a transposed one multiplies no zeros of its stride
                kind = f"{'transposed ' * args[6]}convolution {args[1].dim() - 2}-D"
                terms = (args[0] if args[6] else result).numel() * math.prod(args[1].shape[1:])
            else:
                kind, terms = "GEMM", result.numel() * args[-1].shape[-2]
            self.calls.append(Call(kind, 2 * terms, self.problem, name, tuple(map(layout_of, args))))
        return result


def layout_of(value):
    if not isinstance(value, torch.Tensor):
        return tuple(value) if isinstance(value, list) else value
    return Layout(tuple(value.shape), value.dim() > 1 and not value.is_contiguous() and value.mT.is_contiguous())


def trace(path):
    recorder = Recorder(f"{path.parent.name}/{path.name.partition('_')[0]}")
    try:
        workload = open_workload(read_problem(path))
        model, inputs = workload.model(META), workload.inputs(Recipe(), META).args
        with workload.blamed("in forward()"), torch.no_grad(), Placement(META), recorder:
            model(*inputs)
    except KernelgaugeError as error:
        print(f"left out: {error}", file=sys.stderr)
    return recorder.calls


def shrunk(call):
    """The same settings and channels, on so little data that the emulator can run it. No speed is given."""
    if call.operator != "convolution":
        arguments = [each._replace(shape=tuple(min(size, 24) for size in each.shape)) for each in call.arguments]
    else:
        x, weight, *rest = call.arguments
        extents = [1 if call.arguments[6] else gap * span for gap, span in zip(rest[3], weight.shape[2:], strict=True)]
        arguments = [x._replace(shape=(1, x.shape[1], *(each + 1 for each in extents))), weight, *rest]
    return call._replace(arguments=tuple(arguments), flops=0)


class OneStyle:
    """Stands for the runtime before a handler. With no module, it only notes what the handler asks for."""

    def __init__(self, kernel=None, module=None):
        self.kernel, self.module, self.offered = kernel, module, None

    def choose(self, styles, step=""):
        self.offered = self.offered or styles
        return self.kernel or styles[0]

    def launch(self, styles, *arguments, step="", **constants):
        source = kernel_source(self.choose(styles))
        flags = tuple(f"-D{name}={int(value)}" for name, value in sorted(constants.items()))
        self.extension = Extension(declaration_of(source), source, ("run",), (), flags)
        if self.module:
            self.module.run(*arguments)


def asked_for(call, kernel=None):
    kernels = OneStyle(kernel)
    HANDLERS[call.operator](kernels, *call.draw(META))
    return kernels


def timed(device, work, images=()):
    """The result, and the median seconds after a first call. Kernels are supervised, as in an audit."""

    def repeat():
        times = []
        for _ in range(1 + REPEATS * (not device.emulated)):
            result = None  # its memory serves the next call
            started = time.perf_counter()
            result = work()
            device.runtime.api.cudaDeviceSynchronize()
            times.append(time.perf_counter() - started)
        return result, statistics.median(times[1:] or times)

    measured, seen = device.watch(repeat, Conditions(poison=False, order=0), images=images)
    if seen.error:
        sys.exit(f"A call failed: {seen.error}")
    return measured


def compare(device, call, builds):
    """Prints a line for each style. Returns how many of them were wrong or too slow."""
    arguments = call.draw(device.torch_device)
    expected, peer_s = timed(device, lambda: getattr(torch.ops.aten, call.operator)(*arguments))
    peer = call.flops / peer_s / 1e12
    target, misses = min(TARGET_TFLOPS, TARGET_SHARE * peer), 0
    speeds = "" if not call.flops else f"; PyTorch {peer:.1f} TFLOP/s, target {target:.1f}"
    print(f"{call.kind}, {call.problem}: {call.describe()}{speeds}")
    for kernel, built in builds.items():
        kernels = OneStyle(kernel, Module(built, device.runtime))
        result, seconds = timed(
            device, lambda kernels=kernels: HANDLERS[call.operator](kernels, *arguments), [kernels.module.kg_image]
        )
        error = float(result.sub_(expected).abs_().max() / torch.linalg.vector_norm(expected, math.inf))
        rate = call.flops / seconds / 1e12
        verdict = "WRONG" if not error <= LARGEST_ERROR else "right" if not call.flops else "met"
        verdict = "MISSED" if verdict == "met" and rate < target else verdict
        speed = "" if not call.flops else f"{rate:5.1f} TFLOP/s {seconds * 1e3:7.2f} ms  "
        print(f"  {kernel:<26}{speed}error {error:.1e}  {verdict}", flush=True)
        misses += verdict.isupper()
        del result
    return misses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--all", action="store_true", help="every distinct shape, and not only the medians")
    parser.add_argument("--tiny", action="store_true", help="shrink the shapes, to try this script on the emulator")
    options = parser.parse_args()
    folders = [options.checkout / "KernelBench" / level for level in ("level1", "level2")]
    if not all(folder.is_dir() for folder in folders):
        parser.error(f"{options.checkout} has no KernelBench/level1 and level2. Name the root of a checkout.")
    kind = choose_device("auto")
    if kind != "cuda" and not options.tiny:
        parser.error("These shapes need a GPU. With --tiny, the emulator runs them shrunk.")

    with multiprocessing.get_context("fork").Pool() as pool:  # forked before PyTorch starts CUDA
        traced = pool.map_async(trace, [path for folder in folders for path in problem_files(folder)])
        device = open_device(kind)
        runtime.prepare(device.target)
        by_kind = collections.defaultdict(list)
        for call in sorted((call for calls in traced.get() for call in calls), key=lambda call: call[:3]):
            by_kind[call.kind].append(call)
        chosen = [calls[len(calls) // 2] for calls in by_kind.values()]
        if options.all:
            chosen = list({call[3:]: call for calls in by_kind.values() for call in calls}.values())
        wanted = [{kernel: asked_for(call, kernel).extension for kernel in asked_for(call).offered} for call in chosen]
        extensions = list({extension for styles in wanted for extension in styles.values()})
        built = dict(zip(extensions, pool.starmap(build, [(each, device.target) for each in extensions]), strict=True))

    counts = ", ".join(f"{len(calls)} {kind}" for kind, calls in by_kind.items())
    print(f"{device.name}. Calls in levels 1 and 2: {counts}. A median is by multiply-adds.")
    misses = sum(
        compare(
            device, shrunk(call) if options.tiny else call, {kernel: built[each] for kernel, each in styles.items()}
        )
        for call, styles in zip(chosen, wanted, strict=True)
    )
    print(f"{misses} of {sum(map(len, wanted))} fell short.")
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
