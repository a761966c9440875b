"""`score` and `cover` on a made-up run: problems of 100 mutants, with a GPU's plan and a full matrix. Needs no GPU.

python benchmarks/analysis.py [MUTANTS] [--packed]
"""

import argparse
import contextlib
import os
import random
import sqlite3
import sys
import tempfile
import time
from pathlib import Path

from kernelgauge.analysis.candidates import Candidates
from kernelgauge.analysis.outcomes import Applied
from kernelgauge.audit.needs import Wanted, extend_plan
from kernelgauge.audit.trials import plan_trials
from kernelgauge.build.syntax import Edit
from kernelgauge.devices.facts import Observation
from kernelgauge.mutate.catalogue import FAMILIES
from kernelgauge.mutate.mutations import Mutation
from kernelgauge.oracle.facts import Bound, Comparison, Distance, Spread
from kernelgauge.run.records import Audited, Matrix, Mutant, Plan, Setting, Subject
from kernelgauge.run.store import FILENAME, RunWriter
from kernelgauge.task.task import Task
from kernelgauge.trials.protocols import protocols_to_fill
from kernelgauge.trials.trial import Baseline, Cell, Places

SCREENS = [{"n": 64}, {"n": 61}, {"n": 3}, {"n": 2311}]
# The shares of "Measuring the Checker", roughly. A subtle fault shows on a tenth to a half of the inputs.
KINDS = {"not_compiled": 20, "unwitnessed": 8, "plain": 58, "subtle": 14}
DISTINCT_PROBLEMS = 50
COPIED = {
    "subjects": "replace(facts, :old, :new)",
    "baselines": "trial, facts",
    "mutants": "id || :new, replace(facts, id, id || :new)",
    "cells": "mutant || :new, trial, facts",
}


def cell(error):
    figures = [float(f"{error * factor:.8g}") for factor in (1, 3, 0.5, 0.5, 1, 2.9, 2, 0.11, 2**24, 2**25)]
    distance = Distance(*figures[:4])
    spread = Spread(figures[4], tuple(figures[5:8]), (0, 10, 2000, 30000, 400000), 0, 2**24)
    comparison = Comparison(*figures[8:], 3.1415926, distance, distance, "float32", spread)
    return Cell(Observation(launches=1, effort=error), None, [comparison])


def write_problem(store, name, draw):
    plan = Plan({}, plan_trials(Places({}, SCREENS[0], SCREENS[1:], has_weights=True)), [], SCREENS)
    matrix = Matrix(Audited(Subject(Task(name, name), ""), plan, admitted=True), {}, [], {})
    extend_plan(matrix, Wanted(), store)
    for index in range(len(plan.trials)):
        matrix.baselines[index] = Baseline(None, [Bound(100)], cell(draw.random() * 1e-7))
        store.put_baseline(name, index, matrix.baselines[index])
    candidates = Candidates(matrix, "measured", "general")
    protocols = [Applied(each, matrix, "general").trials for each in protocols_to_fill()]
    trials = {
        "not_compiled": [],
        "unwitnessed": [i for i, each in enumerate(plan.trials) if each.searched and each.small_trial is None],
        "plain": {*candidates.dense, *(each[0] for each in protocols)},
        "subtle": {*candidates.trials, *(index for each in protocols for index in each)},
    }
    for kind in draw.choices(list(KINDS), KINDS.values(), k=100):
        rule = draw.randrange(160)
        mutation = Mutation(f"rule-{rule}", FAMILIES[rule % len(FAMILIES)], (Edit(rule, rule + 1, "x"),))
        stage = kind if kind == "not_compiled" else "screened"
        mutant = Mutant(f"{draw.getrandbits(40):010x}", 0, mutation, 1, "- a\n+ b", stage, finished=True)
        matrix.mutants.append(mutant)
        shown = {"plain": 1, "subtle": draw.uniform(0.1, 0.5)}.get(kind, 0)
        confirmed = False
        for index in trials[kind]:
            fails = draw.random() < shown
            error = 10 ** draw.uniform(-1 if kind == "plain" else -5, 1) if fails else draw.random() * 1e-7
            store.put_cells(name, mutant.id, index, [cell(error)] * (1 + (fails and not confirmed)))
            confirmed |= fails
    store.put_mutants(name, matrix.mutants)


def measure(*arguments):
    """The whole command, in a process of its own."""
    command = [sys.executable, "-m", "kernelgauge", *arguments, "--json"]
    silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ, file_actions=silence), 0)
    assert status == 0
    wall_s, cpu_s = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    print(f"{arguments[0]}: {wall_s:.1f} s, {cpu_s:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MiB")


def write_run(folder, mutants):
    with contextlib.closing(RunWriter(folder)) as store:
        store.settle(Setting("made up", False, "", ""))
        for number in range(min(mutants // 100, DISTINCT_PROBLEMS)):
            write_problem(store, f"problem_{number}", random.Random(number))
    # The rest are copies under other names, which are far quicker to write and no quicker to read.
    with contextlib.closing(sqlite3.connect(folder / FILENAME)) as database, database:
        for number in range(DISTINCT_PROBLEMS, mutants // 100):
            names = {"new": f"problem_{number}", "old": f"problem_{number % DISTINCT_PROBLEMS}"}
            for table, columns in COPIED.items():
                database.execute(f"INSERT INTO {table} SELECT :new, {columns} FROM {table} WHERE problem = :old", names)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mutants", nargs="?", type=int, default=30_000)
    parser.add_argument("--packed", action="store_true", help="Also pack the run, and score that.")
    arguments = parser.parse_args()
    mutants = arguments.mutants
    with tempfile.TemporaryDirectory() as folder:
        write_run(Path(folder), mutants)
        print(f"{mutants:,} mutants in {(Path(folder) / FILENAME).stat().st_size / 2**20:.0f} MiB")
        measure("score", folder)
        measure("cover", folder)
        if arguments.packed:
            measure("pack", folder, "--out", packed := f"{folder}/run.kgrun")
            measure("score", packed)


if __name__ == "__main__":
    main()
