"""The study: KernelBench at its stated sizes, with the library's kernels, for every shipped protocol and for `cover`.

python benchmarks/study.py KERNELBENCH_CHECKOUT --out RUN [--levels 1 2] [--solutions FOLDER] [--seconds N]
python benchmarks/study.py KERNELBENCH_CHECKOUT --out RUN --levels 3 --sample 125 --short-search --few-protocols

It is `kernelgauge audit --sample N --pairs 2 --by-site --protocol all` with a profile, and with those cells of
--full-matrix that are small or on a dense input. With --few-protocols, it settles only KernelBench's two and, unless
the search is short, `kernelgauge`. Problems go in the order of a hash of their names, so a run that is cut short is a
fair sample. Repeat the command to resume: the profile, in RUN/profile.json, adds up.
"""

import argparse
import contextlib
import functools
import json
import signal
import subprocess
import time
from pathlib import Path

from kernelgauge.audit.generation import Faults
from kernelgauge.audit.needs import Wanted
from kernelgauge.audit.pipeline import Options, run_audit
from kernelgauge.audit.sharing import Memory
from kernelgauge.audit.subjects import find_subjects
from kernelgauge.base.cache import digest
from kernelgauge.cli.progress import TerminalProgress
from kernelgauge.devices.choice import choose_device
from kernelgauge.process.machine import usable_cores
from kernelgauge.process.worker import Worker
from kernelgauge.trials.protocols import find_protocols

SAMPLE, PAIRS = 53, 2


class Profile:
    """The count and the seconds of each kind of call. Calls overlap, so they add up to more than the clock."""

    def __init__(self, path):
        self._path = path
        self.totals = json.loads(path.read_text()) if path.exists() else {}

    def add(self, name, amount):
        total = self.totals.setdefault(name, [0, 0.0])
        total[0] += 1
        total[1] += amount

    def timed(self, function, name_of):
        @functools.wraps(function)
        def call(*arguments, **named):
            started = time.perf_counter()
            try:
                return function(*arguments, **named)
            finally:
                self.add(name_of(*arguments), time.perf_counter() - started)

        return call

    @contextlib.contextmanager
    def watching_the_gpu(self):
        query = ["nvidia-smi", "--id=0", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop=1"]
        with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as sampler:
            try:
                yield
            finally:
                sampler.terminate()
                for percent in filter(str.isdigit, sampler.stdout.read().split()):
                    self.add("the GPU is busy", int(percent) / 100)

    def finish(self):
        self._path.write_text(json.dumps(self.totals))
        for name, (count, seconds) in sorted(self.totals.items(), key=lambda each: -each[1][1]):
            print(f"{name:48} {count:7,} {seconds:8.1f} s {1000 * seconds / count:9.1f} ms each")


def kind_of_call(worker, method, result, *arguments):
    if method not in ("cells", "baseline"):
        return method
    trial = arguments[1]
    return f"{method}, {'small' if trial.recipe.sizes else 'stated size'}" + ", PyTorch only" * trial.pytorch_only


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--levels", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--sample", type=int, default=SAMPLE)
    parser.add_argument("--solutions", type=Path, help="audit these, and not the library's kernels")
    parser.add_argument("--few-protocols", action="store_true")
    parser.add_argument("--short-search", action="store_true", help="five inputs, for level 3")
    parser.add_argument("--seconds", type=int, default=0, help="stop after so long")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    arguments = parser.parse_args()
    levels = [arguments.checkout / f"KernelBench/level{each}" for each in arguments.levels]
    subjects = find_subjects(levels, arguments.solutions)
    subjects.sort(key=lambda each: digest(each.problem.name.encode()))
    faults = Faults(arguments.sample, PAIRS, by_site=True)
    few = find_protocols(["kernelbench-v0.1", "kernelbench", *["kernelgauge"] * (not arguments.short_search)])
    every = Wanted(find_protocols(["all"]), small_matrix=True)
    wanted = Wanted(few, only_named=True) if arguments.few_protocols else every
    device = choose_device(arguments.device)
    options = Options(device, usable_cores(), faults, wanted=wanted, short_search=arguments.short_search)

    profile = Profile(arguments.out / "profile.json")
    Worker.call = profile.timed(Worker.call, kind_of_call)
    Memory.take = profile.timed(Memory.take, lambda *_: "waiting for the GPU's memory")
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(arguments.seconds)
    with contextlib.ExitStack() as stack:
        stack.callback(profile.finish)
        stack.enter_context(contextlib.suppress(KeyboardInterrupt))
        if arguments.device == "cuda":
            stack.enter_context(profile.watching_the_gpu())
        progress = stack.enter_context(TerminalProgress(len(subjects)))
        profile.timed(run_audit, lambda *_: "the clock")(subjects, arguments.out, options, progress)


if __name__ == "__main__":
    main()
