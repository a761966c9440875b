"""What the real `check` misses among a run's mutants, beside each benchmark's own check.

python benchmarks/missed_by_check.py RUN... --out FILE.csv [--sample N] [--only NAME...] [--inputs 32] [--jobs N]

A mutant counts if the audit's search has a witness for it at a listed workload, or if independent_search.py finds one.
Each is exported and checked at its format's defaults. The same command resumes; with no RUN, it sums up FILE.csv.
"""

import argparse
import contextlib
import csv
import functools
import multiprocessing
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from independent_search import find_witnesses
from msgspec.structs import replace

from kernelgauge.analysis.export import faulty_solution
from kernelgauge.analysis.intervals import wilson
from kernelgauge.analysis.outcomes import Applied
from kernelgauge.analysis.witness import witnesses_of
from kernelgauge.checking.result import DEFAULT_TIMEOUT_S, fresh_seed, make_terms
from kernelgauge.devices.choice import choose_device
from kernelgauge.process.machine import usable_cores
from kernelgauge.process.pool import in_order
from kernelgauge.run.opening import open_run
from kernelgauge.service.checker import Submission
from kernelgauge.service.local import LocalChecker, default_jobs
from kernelgauge.trials.protocols import NATIVE

COLUMNS = "problem", "solution", "mutant", "rule", "audit", "independent", "native", "check", "cause"
REJECTS_ALL = "rejects the original"


def is_safe(matrix, mutant):
    """A real check has no deadlines and few guard bands, so one that strays or hangs at a workload is left out."""
    listed = [matrix.plan.sizes, *matrix.plan.workloads]
    cells = matrix.cells.get(mutant.id, {}).items()
    seen = [one.observation for i, each in cells if matrix.plan.trials[i].recipe.sizes in listed for one in each]
    is_judged = mutant.stage == "screened" and mutant.finished and not mutant.unreached
    harms = any(each in listed for each in mutant.unsafe_on) or any(e.unsafe or e.stray_writes for e in seen)
    return is_judged and not harms


def independent_witnesses(matrix, kind, ids, inputs):
    """A mutant that strays or hangs leaves `ids`, and the search goes on in a new process."""
    found, turn = {}, 0
    while True:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            more, harm = process.submit(find_witnesses, matrix, kind, ids - found.keys(), range(turn, inputs)).result()
        found |= more
        if not harm:
            return found
        ids.discard(harm[0])
        turn = harm[1]


def seek_faults(kind, known, inputs, sample, matrix):
    """With what each search says of it."""
    if kind != "cpu" and len(matrix.plan.workloads) + 1 < len(matrix.audited.subject.problem.workloads):
        print(f"{matrix.name} is left out: its mutants were not screened at every workload")
        return []
    ids = set(sorted(each.id for each in matrix.mutants if is_safe(matrix, each))[:sample]) - known  # ids are hashes
    independent = independent_witnesses(matrix, kind, ids, inputs) if ids else {}
    chosen = [each for each in matrix.mutants if each.id in ids]
    by_audit = {each.id for each in chosen if ("measured", "fixed") in witnesses_of(matrix, each)}
    faults = [each for each in chosen if each.id in by_audit or each.id in independent]
    return [(each, "witnessed" * (each.id in by_audit), independent.get(each.id, "")) for each in faults]


def measure(matrix, faults, checker):
    subject, native = matrix.audited.subject, Applied(NATIVE, matrix, "fixed")
    terms = replace(make_terms(None, "fp32", DEFAULT_TIMEOUT_S, 0)(subject.problem), every_workload=False)
    seed = fresh_seed()

    def check(mutant):
        solution = faulty_solution(matrix, mutant) if mutant else subject.solution
        return checker.check(Submission(subject.problem, solution, terms, seed=seed))

    results = in_order(check, [None, *(each[0] for each in faults)] if faults else [], checker.slots)
    if faults and not (original := next(results)).passed:
        print(f"{matrix.name} is left out, since its solution does not pass: {original.reason}")
        return
    for (mutant, *witnesses), result in zip(faults, results, strict=True):
        names = matrix.name, subject.key[:8], mutant.id, mutant.mutation.rule
        theirs = REJECTS_ALL if native.false_rejects else native.outcome(mutant)
        yield *names, *witnesses, theirs, result.verdict, result.cause


def rate(rows, is_missed):
    if not rows:
        return "nothing"
    missed = sum(map(is_missed, rows))
    low, high = wilson(missed, len(rows))
    return f"{missed} of {len(rows)}, {missed / len(rows):.1%} ({low:.1%} to {high:.1%})"


def sum_up(rows):
    groups = defaultdict(list)
    for row in rows:
        for group in (row["problem"], "all", *(f"all with an {each} witness" for each in COLUMNS[4:6] if row[each])):
            groups[group].append(row)
    for group, some in sorted(groups.items()):
        ours = rate(some, lambda row: row["check"] in ("pass", "inconclusive"))
        theirs = rate([row for row in some if row["native"] != REJECTS_ALL], lambda row: row["native"] == "missed")
        print(f"{group}: check misses {ours}; native {theirs}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path, nargs="*")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sample", type=int, help="of each problem's mutants, before any witness is sought")
    parser.add_argument("--only", nargs="+", default=[], help="the problems whose names start with one of these")
    parser.add_argument("--inputs", type=int, default=32, help="of the independent search")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    if not arguments.out.exists():
        arguments.out.write_text(",".join(COLUMNS) + "\n")

    def stored():
        return list(csv.DictReader(arguments.out.read_text().splitlines()))

    runs = [open_run(each, arguments.only) for each in arguments.runs]
    if matrices := [each for run in runs for each in run.matrices if each.audited.admitted]:
        kind, known = choose_device(arguments.device), {row["mutant"] for row in stored()}
        checker = LocalChecker(kind, arguments.jobs or default_jobs(kind))
        with contextlib.closing(checker), arguments.out.open("a", buffering=1) as file:
            search = functools.partial(seek_faults, kind, known, arguments.inputs, arguments.sample)
            for matrix, faults in zip(matrices, in_order(search, matrices, max(1, usable_cores() // 4)), strict=True):
                csv.writer(file, lineterminator="\n").writerows(measure(matrix, faults, checker))
    sum_up(stored())


if __name__ == "__main__":
    main()
