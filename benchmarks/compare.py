"""The fused comparison beside a device copy and `torch.allclose`. Needs a GPU with 60 GB.

python benchmarks/compare.py
"""

import statistics
import time

import torch

from kernelgauge.devices.choice import choose_device, open_device
from kernelgauge.oracle.kernels import Kernels

SHAPE = (4096, 393216)  # KernelBench's softmax


def measure(work):
    """Median milliseconds on the host's clock, and the most memory that it took."""
    torch.cuda.reset_peak_memory_stats()
    before, times = torch.cuda.memory_allocated(), []
    for _ in range(12):
        torch.cuda.synchronize()
        started = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - started) * 1e3)
    return statistics.median(times[2:]), torch.cuda.max_memory_allocated() - before


def main():
    device = open_device(choose_device("cuda"))
    kernels = Kernels(device)
    exact = torch.rand(SHAPE, dtype=torch.float64, device="cuda")
    pytorch = exact.float()
    candidate = torch.empty_like(pytorch)
    copy_ms, _ = measure(lambda: candidate.copy_(pytorch))
    candidate.mul_(1 + 1e-6)
    fused_ms, fused_bytes = measure(lambda: kernels.compare(candidate, pytorch, exact, 0.577))
    allclose_ms, allclose_bytes = measure(lambda: torch.allclose(pytorch, candidate, 1e-4, 1e-4))
    copy_rate = 2 * pytorch.nbytes / copy_ms / 1e9
    fused_rate = (2 * pytorch.nbytes + exact.nbytes) / fused_ms / 1e9
    print(f"{device.name}, an output of {pytorch.nbytes / 1e9:.1f} GB")
    print(f"copy: {copy_ms:.2f} ms, {copy_rate:.2f} TB/s")
    print(f"fused: {fused_ms:.2f} ms, {fused_rate:.2f} TB/s ({fused_rate / copy_rate:.0%}), {fused_bytes} bytes extra")
    print(f"allclose, one reference and one tolerance: {allclose_ms:.1f} ms, {allclose_bytes / 1e9:.1f} GB extra")


if __name__ == "__main__":
    main()
