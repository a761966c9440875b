"""The fast build beside the real `load_inline`, on the bundled solutions. The peer needs nvcc and a CUDA torch.

python benchmarks/build.py [--peer N]
"""

import argparse
import os
import runpy
import statistics
import sys
import tempfile
import time
import types

from kernelgauge import bundled
from kernelgauge.build.artifacts import Extension, Target
from kernelgauge.build.builder import build
from kernelgauge.compat.cpp_extension import real_cpp_extension
from kernelgauge.devices.choice import choose_device, open_device
from kernelgauge.devices.module import Module


def load_inline_arguments(path):
    calls = []
    recorder = sys.modules["torch.utils.cpp_extension"] = types.ModuleType("torch.utils.cpp_extension")
    recorder.load_inline = lambda **arguments: calls.append(arguments)
    runpy.run_path(str(path))
    return calls[0]


def seconds(work, *arguments, **named):
    started = time.perf_counter()
    work(*arguments, **named)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=int, default=1, help="how many solutions the real load_inline builds")
    peers = parser.parse_args().peer
    with tempfile.TemporaryDirectory() as folder:
        os.environ["KERNELGAUGE_CACHE"] = os.environ["TORCH_EXTENSIONS_DIR"] = folder
        started = time.perf_counter()
        device = open_device(choose_device("auto"))
        print(
            f"{device.name}, {os.cpu_count()} cores; start-up and one-time set-up {time.perf_counter() - started:.1f} s"
        )
        target = Target(device.target.kind, device.target.arch)

        def build_and_load(call):
            extension = Extension(call["cpp_sources"], call["cuda_sources"], tuple(call["functions"]))
            Module(build(extension, target), device.runtime)

        calls = [load_inline_arguments(path) for path in sorted(bundled.SOLUTIONS.glob("*.py"), reverse=True)]
        new, cached = ([seconds(build_and_load, call) for call in calls] for _ in range(2))
        for label, times in (("new", new), ("from the cache", cached)):
            print(
                f"fast build, {label}: median {statistics.median(times) * 1e3:.1f} ms, most {max(times) * 1e3:.1f} ms"
            )
        for call, ours in zip(calls[: peers * (not device.emulated)], new, strict=False):
            real = seconds(real_cpp_extension().load_inline, **call)
            print(f"{call['name']}: load_inline {real:.1f} s, fast build {ours:.2f} s: {real / ours:.0f} times faster")


if __name__ == "__main__":
    main()
