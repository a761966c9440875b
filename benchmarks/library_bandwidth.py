"""Each memory-bound kernel of the library, beside PyTorch's operator, as a share of a device copy's bandwidth.

python benchmarks/library_bandwidth.py [--only WORD] [--tiny]

Bytes are the compulsory ones: each input read once, and each output written once. Shapes are KernelBench's, or like
them, with a smaller batch where that still fills the device. Two kernels are left out, since they touch few bytes in
any model: a mask's opposite, and the likelihood of each row's label. --tiny only shows that all runs, on any device.
"""

import argparse
import contextlib
import functools
import math
import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import torch
from msgspec.structs import replace

from kernelgauge.build.builder import build
from kernelgauge.devices.choice import choose_device, open_device
from kernelgauge.formats.opening import open_workload
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.library.graft import graft
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.task import Task
from kernelgauge.task.tensors import tensors_in

PROBLEM = """
import torch
import torch.nn.functional as F

class Model(torch.nn.Module):
    def forward(self, x, y=None):
        return {forward}

def get_inputs():
    x = torch.rand({shape})
    return [x, {second}]

def get_init_inputs():
    return []
"""
FLAT, SHORT, MEDIUM, WIDE = (8192, 32768), (524288, 512), (32768, 8192), (2048, 393216)
DEEP, CHANNELS, IMAGES = (64, 4096, 4095), (128, 16, 123039), (32, 64, 512, 512)
VOLUMES, LINES = (8, 32, 128, 128, 128), (32, 128, 65536)
SAME, CHANNEL, ROW = "torch.rand_like(x)", "torch.rand(x.shape[1], 1, 1)", "torch.rand(x.shape[-1])"
WEIGHT = "torch.rand(x.shape[1])"
ACTIVATIONS = {"relu": "plain strided float4", "sigmoid": "plain float4", "gelu": "plain float4"}
ACTIVATIONS |= dict.fromkeys(("tanh", "silu", "mish", "hardswish"), "float4") | {"elu": "strided"}
ACTIVATIONS |= dict.fromkeys(("leaky_relu", "softplus", "selu", "hardsigmoid"), "plain")

# A job, its styles, forward(x, y), the shape of x, and y if there is one.
CASES = [
    *((name, styles, f"F.{name}(x)", FLAT) for name, styles in ACTIVATIONS.items()),
    *((name, "plain", f"x.{name}()", FLAT) for name in ("abs", "exp", "log", "sqrt", "rsqrt", "tril", "triu")),
    ("gelu_tanh", "plain", "F.gelu(x, approximate='tanh')", FLAT),
    ("clamp", "plain", "x.clamp(0.2, 0.8)", FLAT),
    ("pow", "plain", "x**2", FLAT),
    *((name, "plain", f"x.{name}(y)", FLAT, SAME) for name in ("sub", "div", "minimum", "maximum", "xlogy")),
    ("add", "plain float4", "x + y", FLAT, SAME),
    ("mul", "strided", "x * y", FLAT, SAME),
    *((f"{name}_scalar", "plain", f"x.{name}(3)", FLAT) for name in ("add", "sub", "div")),
    ("mul_scalar", "plain float4", "x * 3", FLAT),
    ("minimum_scalar", "plain", "x.minimum(y)", FLAT, "torch.rand(())"),
    *((f"{name}_channel", "plain", f"x.{name}(y)", (128, 128, 126, 126), CHANNEL) for name in ("add", "mul")),
    *((f"{name}_broadcast", "plain", f"x.{name}(y)", FLAT, ROW) for name in ("add", "sub", "mul")),
    ("div_broadcast", "plain", "x / y", IMAGES, "torch.rand_like(x[:, :1])"),
    ("compare", "strided", "x == 0", FLAT),
    ("masked_fill", "plain", "x.masked_fill(y, -1)", IMAGES, "x[0, 0] > 0.5"),
    ("where", "plain", "torch.where(*y, x)", FLAT, "(x > 0.5, torch.rand_like(x))"),
    *((f"{name}_rows", "warp", f"x.{name}(1)", SHORT) for name in ("sum", "mean", "argmax", "argmin", "logsumexp")),
    *((f"{name}_rows", "atomic", f"x.{name}()", FLAT) for name in ("sum", "mean", "norm")),
    *((f"{name}_columns", "plain", f"x.{name}(1)", DEEP) for name in ("mean", "argmax", "argmin")),
    *((f"{name}_columns", "plain", f"x.a{name}(1)", DEEP) for name in ("max", "min")),
    ("sum_rows", "tree", "x.sum(1)", MEDIUM),
    ("mean_rows", "shuffle", "x.mean(1)", MEDIUM),
    ("norm_rows", "warp", "x.norm(dim=1)", MEDIUM),
    ("max_rows", "warp tree", "x.amax(1)", MEDIUM),
    ("min_rows", "warp", "x.amin(1)", MEDIUM),
    ("sum_columns", "plain tiled", "x.sum(1)", DEEP),
    ("norm_columns", "plain", "x.norm(dim=1)", CHANNELS),
    *((f"{name}_rows", "warp", f"x.{name}(1)", SHORT) for name in ("softmax", "log_softmax")),
    *((f"{name}_rows", "online", f"x.{name}(1)", WIDE) for name in ("softmax", "log_softmax", "logsumexp")),
    *((f"{name}_columns", "online", f"x.{name}(1)", CHANNELS) for name in ("log_softmax", "logsumexp")),
    ("softmax_rows", "tree", "x.softmax(1)", MEDIUM),
    ("softmax_columns", "plain online", "x.softmax(1)", CHANNELS),
    ("cumsum_rows", "warp shared", "x.cumsum(1)", MEDIUM),
    ("cumprod_rows", "warp", "x.cumprod(1)", MEDIUM),
    *((f"{name}_columns", "plain", f"x.{name}(1)", DEEP) for name in ("cumsum", "cumprod")),
    ("layer_norm", "warp", "F.layer_norm(x, y.shape, y, y)", (4194304, 64), ROW),
    ("layer_norm", "block", "F.layer_norm(x, y.shape, y, y)", (262144, 768), ROW),
    ("layer_norm_apply", "plain", "F.layer_norm(x, y.shape, y, y)", (16, 4194304), ROW),
    ("group_norm", "warp", "F.group_norm(x, 16, y, y)", (32768, 4096), WEIGHT),
    ("group_norm_apply", "plain", "F.group_norm(x, 8, y, y)", IMAGES, WEIGHT),
    ("instance_norm_apply", "plain", "F.instance_norm(x)", IMAGES),
    ("batch_norm_apply", "plain", "F.batch_norm(x, None, None, y, y, True)", IMAGES, WEIGHT),
    ("batch_norm_columns", "plain", "F.batch_norm(x, None, None, y, y, True)", (16384, 4096), WEIGHT),
    ("moments", "twopass", "x.var(1, correction=0)", MEDIUM),
    ("moments", "welford split", "x.var(1, correction=0)", WIDE),
    ("max_pool1d", "plain", "F.max_pool1d(x, 8, 1, 4, 3)", LINES),
    ("avg_pool1d", "plain", "F.avg_pool1d(x, 8, 1, 4)", LINES),
    ("max_pool2d", "plain", "F.max_pool2d(x, 2)", IMAGES),
    ("max_pool2d", "strip", "F.max_pool2d(x, 4, 1, 1)", IMAGES),
    ("avg_pool2d", "plain", "F.avg_pool2d(x, 11)", (2, 64, 2048, 2048)),
    ("max_pool3d", "plain", "F.max_pool3d(x, 3, 2, 1, 3)", VOLUMES),
    ("avg_pool3d", "plain", "F.avg_pool3d(x, 3, 2, 1)", VOLUMES),
    *((f"adaptive_{kind}_pool2d", "plain", f"F.adaptive_{kind}_pool2d(x, 120)", IMAGES) for kind in ("avg", "max")),
    ("adaptive_avg_pool3d", "plain", "F.adaptive_avg_pool3d(x, (32, 32, 30))", VOLUMES),
    *((name, "atomic", f"F.{name}(x, y)", FLAT, SAME) for name in ("mse_loss", "smooth_l1_loss")),
]


def problem_for(kernel, forward, shape, second="None", *, tiny):
    shape = (2, *(min(size, 16) for size in shape[1:-1]), 32) if tiny else shape
    return Task(kernel, PROBLEM.format(forward=forward, shape=shape, second=second))


def seconds(work, rounds):
    work()
    times = []
    for _ in range(rounds):
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(rounds):
            work()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - started) / rounds)
    return statistics.median(times)


def measure(problem, grafted, device, rounds):
    """Bytes a second for ours and for PyTorch. The launches are recorded and replayed, to leave out the grafting."""
    workload = open_workload(problem)
    solution, module, launches = LoadedSolution(grafted.solution, device), sys.modules["solution"], []
    inputs, model = workload.inputs(Recipe(), device.torch_device).args, workload.model(device.torch_device)
    with torch.no_grad(), device.solution_scope() if device.emulated else contextlib.nullcontext():
        for site in grafted.sites:
            extension = grafted.extensions[site.extension]
            run = module._RUNTIME.load(extension.cuda, extension.cuda_flags).run
            module.REPLACED[site.name] = SimpleNamespace(run=lambda *given, run=run: launches.append((run, given)))
        result = solution.model(workload, Recipe(), [])(*inputs)
        ours = seconds(lambda: [run(*given) for run, given in launches], rounds)
        theirs = seconds(lambda: model(*inputs), rounds)
        if not torch.allclose(result, model(*inputs), rtol=1e-3, atol=1e-3):
            print(f"{problem.name} DIFFERS from PyTorch, and counts as zero")
            ours = math.inf
    moved = sum(each.nbytes for each in tensors_in([inputs, result]))
    return moved / ours, moved / theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="kernels whose name holds this word")
    parser.add_argument("--tiny", action="store_true")
    options = parser.parse_args()
    device = open_device(choose_device("auto" if options.tiny else "cuda"))
    device.target = replace(device.target, supervised=False)  # as it is timed in `check`, with no deadline
    named = [(f"{job}_{style}", rest) for job, styles, *rest in CASES for style in styles.split()]
    problems = [problem_for(kernel, *rest, tiny=options.tiny) for kernel, rest in named if options.only in kernel]
    if not problems:
        parser.error(f"no kernel's name holds {options.only!r}")
    grafts = [graft(problem, [problem.name]) for problem in problems]
    extensions = {each for grafted in grafts for each in grafted.extensions}
    with ProcessPoolExecutor(1 if options.tiny else None, multiprocessing.get_context("fork")) as pool:
        list(pool.map(functools.partial(build, target=device.target), extensions))

    rounds = 1 if options.tiny else 3
    source, target = torch.rand(2, 2**12 if options.tiny else 2**28, device=device.torch_device)
    with device.solution_scope() if device.emulated else contextlib.nullcontext():
        copy = 2 * source.nbytes / seconds(lambda: target.copy_(source), rounds)
    print(f"{device.name}: a copy moves {copy / 1e9:,.0f} GB/s\n{'kernel':30}{'ours':>6}{'PyTorch':>9}")
    shares = []
    for problem, grafted in zip(problems, grafts, strict=True):
        assert problem.name in {site.kernel for site in grafted.sites}, problem.name
        ours, theirs = (each / copy for each in measure(problem, grafted, device, rounds))
        shares.append(ours)
        print(f"{problem.name:30}{ours:6.0%}{theirs:9.0%}{'  under half' * (ours < 0.5)}", flush=True)
    reached = sum(share >= 0.5 for share in shares)
    print(f"{reached} of {len(shares)} reach half. Median {statistics.median(shares):.0%}, least {min(shares):.0%}.")


if __name__ == "__main__":
    main()
