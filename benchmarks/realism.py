"""How many of the labelled wrong solutions do the two-input suites catch?

python benchmarks/realism.py KERNELBENCH_CHECKOUT FORKS [--suite FILE]

FORKS holds a checkout of each repository of labels/wrong_solutions.csv, in a folder named after its owner.
Each solution meets its suite's inputs and nothing else. It is screened on the emulator before each, and if it faults
there, no GPU runs it.
"""

import argparse
import collections
import contextlib
import csv
import json
from pathlib import Path

from kernelgauge.analysis.witness import fails, failure
from kernelgauge.audit.workers import Workers
from kernelgauge.base.errors import KernelgaugeError
from kernelgauge.devices.choice import choose_device
from kernelgauge.formats.readers.kernelbench import read_problem
from kernelgauge.process.machine import usable_cores
from kernelgauge.process.pool import in_order
from kernelgauge.run.records import Subject
from kernelgauge.trials.suite import SHIPPED, read_suite
from kernelgauge.trials.trial import Trial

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


def harms_a_gpu(subject, trial, workers):
    """With no data at the stated size, where it has run on a GPU before. At a small one, it must run cleanly."""
    if not trial.recipe.sizes:
        seen = workers.emulator.spot_check(subject, {}, None)
        return seen.unsafe and (seen.error or "it strays far outside its memory")
    cell = workers.emulator.baseline(subject, trial).cell
    return cell and (cell.observation.error or (cell.observation.unsafe and "it strays far outside its memory"))


def judge(subject, trials, workers):
    for place, trial in enumerate(trials, 1):
        if harm := harms_a_gpu(subject, trial, workers):
            return f"input {place}, emulated", harm
        with workers.judge() as bench:
            baseline = bench.baseline(subject, trial)
        if baseline.cell and (how := failure(baseline.cell, baseline.bounds)):
            return f"input {place}" + ", not at 1e-2" * (not fails(baseline.cell, baseline, "paper")), how
    return "passes", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("forks", type=Path)
    parser.add_argument("--suite", type=Path, default=SHIPPED)
    arguments = parser.parse_args()
    suite, counts = read_suite(arguments.suite), collections.Counter()
    with LABELS.open(newline="") as file:
        rows = list(csv.DictReader(file))

    def probe(row):
        subject = subject_of(row, arguments.checkout, arguments.forks)
        if not (inputs := suite.find(subject.problem, "general")):
            return "has no suite", ""
        trials = [Trial(each.recipe, each.conditions) for each in inputs]
        if faulted_for_its_authors(row, arguments.forks):
            harm = harms_a_gpu(subject, trials[0], workers)
            return ("input 1, emulated", harm) if harm else ("not run", "it faulted on its authors' GPU")
        try:
            return judge(subject, trials, workers)
        except KernelgaugeError as error:
            return "can't be run", str(error)

    with contextlib.closing(Workers(choose_device("cuda"), usable_cores())) as workers:
        for row, (outcome, detail) in zip(rows, in_order(probe, rows, usable_cores()), strict=True):
            counts[row["label"], outcome] += 1
            names = (row["run"], row["level"], row["problem"], row["label"], row["rule_or_kind"])
            print(*names, outcome, detail.partition("\n")[0][:150], sep="\t", flush=True)
    for (label, outcome), count in sorted(counts.items()):
        print(f"{label:10} {outcome:22} {count:4}")


if __name__ == "__main__":
    main()
