"""A 4,096-bin weighted histogram: how far correct orders differ, and how many wrong bins each check accepts.

python benchmarks/histogram.py
"""

import numpy
import torch

from kernelgauge.devices.choice import choose_device, open_device
from kernelgauge.oracle.case import make_case
from kernelgauge.oracle.kernels import Kernels
from kernelgauge.oracle.reference import Reference
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.task import Task

BINS = 4096
PROBLEM = f"""
import torch

class Model(torch.nn.Module):
    def forward(self, weights, bins):
        return torch.zeros({BINS}, device=weights.device).index_add_(0, bins, weights)

def get_inputs():
    return [torch.rand(2**21), torch.randint(0, {BINS}, (2**21,))]

def get_init_inputs():
    return []
"""


def serial(weights, bins):
    counts = numpy.zeros(BINS, numpy.float32)
    numpy.add.at(counts, bins, weights)
    return counts


def privatised(weights, bins, blocks=128):
    pieces = zip(numpy.array_split(weights, blocks), numpy.array_split(bins, blocks), strict=True)
    return sum(serial(*piece) for piece in pieces)


def main():
    device = open_device(choose_device("auto"))
    reference = Reference(Task("histogram", PROBLEM), Recipe(), device.torch_device)
    case = make_case(reference, Recipe(), Kernels(device))
    weights, bins = (each.cpu().numpy() for each in case.call.inputs.args)
    exact, bound = case.exact[0].cpu().numpy(), case.bounds[0].error_ulp

    def ulp(counts):
        return abs(counts - exact) / numpy.maximum(abs(exact), case.rms[0]) * 2**24

    print(f"{len(bins):,} weights on the {device.name}; the measured bound is {bound:.0f} ULP")
    orders = {"serial": serial(weights, bins), "reversed": serial(weights[::-1], bins[::-1])}
    for name, counts in {**orders, "128 private copies": privatised(weights, bins)}.items():
        print(f"{name}: at most {ulp(counts).max():.1f} ULP")
    kept = numpy.random.default_rng(0).random(len(bins)) >= 1e-3
    faults = {
        "one update in 1,000 lost": serial(weights[kept], bins[kept]),
        "the last 1,024 weights left out": serial(weights[:-1024], bins[:-1024]),
    }
    for name, counts in faults.items():
        wrong = counts != orders["serial"]
        loose = torch.isclose(torch.from_numpy(exact).float(), torch.from_numpy(counts), 1e-2, 1e-2).numpy()
        ours = ulp(counts) <= bound
        print(f"{name}: {wrong.sum()} wrong bins; 1% accepts {(wrong & loose).sum()}, ours {(wrong & ours).sum()}")


if __name__ == "__main__":
    main()
