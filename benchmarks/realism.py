"""How many of the labelled wrong solutions do the two-input suites catch?

python benchmarks/realism.py KERNELBENCH_CHECKOUT FORKS [--suite FILE] [--device cpu]

FORKS holds a checkout of each repository of labels/wrong_solutions.csv, in a folder named after its owner. Each solution
meets its suite's inputs and nothing else. It is first screened at their sizes, and if it faults there, no GPU runs it.
With --device cpu it is only screened.
"""

import argparse
import collections
import contextlib
import csv
import json
from pathlib import Path

from kernelgauge.analysis.suite import SHIPPED, read_suite
from kernelgauge.analysis.witness import fails
from kernelgauge.audit.workers import Workers
from kernelgauge.devices.choice import choose_device
from kernelgauge.errors import KernelgaugeError
from kernelgauge.problem.source import read_problem
from kernelgauge.run.records import Subject, Trial
from kernelgauge.worker.pool import in_order, usable_cores

LABELS = Path(__file__).with_name("labels") / "wrong_solutions.csv"
FAULTED = ("illegal memory access", "misaligned address", "launch failure", "illegal instruction")


def subject_of(row, checkout, forks):
    (problem,) = (checkout / f"KernelBench/level{row['level']}").glob(f"{row['problem']}_*.py")
    solution = run_folder(row, forks) / f"level_{row['level']}_problem_{row['problem']}_sample_0_kernel.py"
    return Subject(read_problem(problem), solution.read_text())


def run_folder(row, forks):
    return forks / row["repository"].partition("/")[0] / "runs" / row["run"]


def faulted_for_its_authors(row, forks):
    recorded = json.loads((run_folder(row, forks) / "eval_results.json").read_text()).get(row["problem"])
    return any(words in str(recorded) for words in FAULTED)


def screen(subject, trials, workers):
    """Why no GPU may run it. A launch that the GPU would refuse does it no harm."""
    for trial in trials:
        seen = workers.emulator.spot_check(subject, trial.recipe.sizes, None)
        if seen.wild:
            return "faults when screened", seen.error or "it strays far outside its memory"
    return None


def judge(subject, trials, workers):
    with workers.judge() as bench:
        for place, trial in enumerate(trials):
            baseline = bench.baseline(subject, trial)
            if baseline.cell and fails(baseline.cell, baseline, "measured"):
                seen = baseline.cell.observation.error or baseline.cell.mismatch
                loose = "also at 1e-2" if fails(baseline.cell, baseline, "paper") else "not at 1e-2"
                return f"caught by input {place + 1}", seen or loose
    return "passes", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("forks", type=Path)
    parser.add_argument("--suite", type=Path, default=SHIPPED)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    arguments = parser.parse_args()
    suite, counts = read_suite(arguments.suite), collections.Counter()
    with LABELS.open(newline="") as file:
        rows = list(csv.DictReader(file))

    def probe(row):
        subject = subject_of(row, arguments.checkout, arguments.forks)
        if not (inputs := suite.find(subject.problem, "general")):
            return "has no suite", ""
        trials = [Trial(each.recipe, each.conditions) for each in inputs]
        if kept_off := screen(subject, trials, workers):
            return kept_off
        if faulted_for_its_authors(row, arguments.forks):
            return "not run", "it faulted on its authors' GPU"
        try:
            return ("safe", "") if workers.setting.emulated else judge(subject, trials, workers)
        except KernelgaugeError as error:
            return "can't be run", str(error)

    with contextlib.closing(Workers(choose_device(arguments.device), usable_cores())) as workers:
        for row, (outcome, detail) in zip(rows, in_order(probe, rows, usable_cores()), strict=True):
            counts[row["label"], outcome] += 1
            names = (row["run"], row["level"], row["problem"], row["label"], row["rule_or_kind"])
            print(*names, outcome, detail.partition("\n")[0][:150], sep="\t", flush=True)
    for (label, outcome), count in sorted(counts.items()):
        print(f"{label:10} {outcome:22} {count:4}")


if __name__ == "__main__":
    main()
