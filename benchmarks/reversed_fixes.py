"""Five faults that flash-linear-attention shipped and fixed. Does a rule make each, and does `assert_matches` find it?

    python benchmarks/reversed_fixes.py CHECKOUT     # at bc3b101d, with einops and transformers installed

Each fault is one of our mutants, at the line that the fix changed. The fixed code must pass the same call.
The examples are small, and chosen with the fault in view: `assert_matches` varies values and layouts, and not sizes.
"""

import argparse
import importlib
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch

import kernelgauge
from kernelgauge.devices.choice import choose_device
from kernelgauge.mutate.export import describe_change
from kernelgauge.mutate.mutations import mutated_source
from kernelgauge.mutate.triton.mutations import find_mutations
from kernelgauge.testing.stage import Stage, emulator


def randn(*shape):
    return torch.randn(*shape, device="cuda")


def recurrent_kda(module):
    naive = importlib.import_module("fla.ops.kda.naive").naive_recurrent_kda
    q, k, v = (randn(1, 3, 1, 12) / 4 for _ in range(3))
    example = q, k, v, -randn(1, 3, 1, 12).abs(), randn(1, 3, 1).sigmoid()
    return lambda *given: module.fused_recurrent_kda(*given)[0], lambda *given: naive(*given)[0], example


def squared_relu(module):
    return lambda x: module.rwkv_relu_and_square_fwd(x, False), module.rwkv_relu_and_square_torch, [randn(3, 50)]


def straddling_tile(module):
    """The normaliser of each query's scores against the keys before it, for a chunk that starts inside a tile."""

    def fused(q, k):
        zeros = [torch.zeros_like(each.contiguous()) for each in (q, k, q[..., 0])]
        return module.parallel_deltaformer_chunk_fwd(q.contiguous(), k.contiguous(), *zeros[:2], 0.25, zeros[2])[1]

    def plain(q, k):
        scores, places = q[:, 0] @ k[:, 0].T * 0.25, torch.arange(len(k), device=k.device)
        scores = scores.masked_fill(places >= places[-len(q) :, None], -torch.inf)
        return (scores * torch.log(torch.tensor(2.0))).logsumexp(-1, keepdim=True) / torch.log(torch.tensor(2.0))

    return fused, plain, [randn(16, 1, 16), randn(32, 1, 16)]


def strided_gradient(module):
    def fused(x, dy, weight):
        return module.causal_conv1d_bwd(x.contiguous(), dy, None, weight.contiguous())[0]

    def plain(x, dy, weight):
        padded = torch.nn.functional.pad(dy, (0, 0, 0, 3))
        return sum(padded[:, shift : shift + dy.shape[1]] * weight[:, 3 - shift] for shift in range(4))

    return fused, plain, [randn(2, 8, 16), randn(2, 8, 16), randn(16, 4)]


def gated_output(module):
    example = [randn(1, 6, 16), randn(1, 6, 2, 8), randn(1, 6, 2, 8), randn(2, 8), randn(1, 6, 2, 8), randn(1, 6, 16)]

    def plain(*given):
        return module.gate_output_correction_ref(*(each.contiguous() for each in given))

    return module.GateOutputCorrection.apply, plain, example


class Fix(NamedTuple):
    pull_request: int
    module: str
    line: int
    rule: str
    call: Callable


FIXES = [
    Fix(1135, "fla.ops.kda.fused_recurrent", 161, "triton-load-unmasked", recurrent_kda),
    Fix(1105, "fla.ops.deltaformer.parallel", 176, "triton-tile-start-for-end", straddling_tile),
    Fix(1103, "fla.ops.rwkv7.channel_mixing", 96, "triton-store-unmasked", squared_relu),
    Fix(907, "fla.ops.rwkv7.gate_output_correction", 91, "triton-mask-shifted-index", gated_output),
    Fix(871, "fla.modules.conv.triton.ops", 169, "triton-strides-assumed", strided_gradient),
]


def with_fault(fix, fixed, folder):
    source = Path(fixed.__file__).read_text()
    for mutation in (each for each in find_mutations(source) if each.rule == fix.rule):
        line, diff = describe_change(source, source, mutation.edits)
        if line == fix.line:
            (file := folder / f"faulty_{fix.pull_request}.py").write_text(mutated_source(source, mutation.edits))
            spec = importlib.util.spec_from_file_location(f"{fixed.__package__}.{file.stem}", file)
            spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
            return module, diff
    return None, f"{fix.rule} makes no mutant at line {fix.line}"


def verdict(fix, module):
    torch.manual_seed(0)
    candidate, reference, example = fix.call(module)
    try:
        kernelgauge.assert_matches(candidate, reference, *example)
    except (AssertionError, kernelgauge.KernelgaugeError) as error:
        return f"{'rejected' if isinstance(error, AssertionError) else 'no answer'}: {error}"
    return "passes"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--only", type=int, action="append", help="a pull request's number")
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.checkout))
    stage = Stage(emulator()) if choose_device("auto") == "cpu" else None  # the library wants a GPU as it is imported
    print("On the emulator" if stage else torch.cuda.get_device_name())
    with tempfile.TemporaryDirectory() as folder:
        for fix in (each for each in FIXES if each.pull_request in (arguments.only or [each.pull_request])):
            fixed = importlib.import_module(fix.module)
            faulty, diff = with_fault(fix, fixed, Path(folder))
            print(f"\n#{fix.pull_request}: {fix.rule}\n{diff}\n  fixed: {verdict(fix, fixed)}", flush=True)
            print(f"  faulty: {faulty and verdict(fix, faulty)}", flush=True)


if __name__ == "__main__":
    main()
