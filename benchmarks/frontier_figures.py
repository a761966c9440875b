"""What each benchmark's own check misses in a run, and what would mend it, as the tables of docs/results.md.

python benchmarks/frontier_figures.py [RUN]
"""

import argparse
import itertools
from collections import defaultdict
from pathlib import Path

from figures import missed, share, table
from msgspec.structs import replace

from kernelgauge.analysis.candidates import Candidates
from kernelgauge.analysis.faults import find_faults, within
from kernelgauge.analysis.outcomes import Applied
from kernelgauge.analysis.scores import score_run
from kernelgauge.mutate.catalogue import FAMILIES
from kernelgauge.run.opening import open_run
from kernelgauge.trials.protocols import NATIVE

BENCHMARKS = {"kernelbench.com": "kernelbench.com", "gpu-mode": "GPU MODE", "sol-execbench": "SOL-ExecBench"}
TOLERANCES = [10.0**-power for power in range(7, 0, -1)]
REASONS = "tolerance", "memory", "race", "values", "shape"


def native(run, contract="general"):
    return score_run(run, [NATIVE], "measured", contract).protocols[NATIVE.name]


def is_narrow(matrix):
    return any(each.dtype in ("float16", "bfloat16") for each in matrix.baselines[0].cell.comparisons)


def misses_in(run):
    """By problem."""
    misses = {}
    for matrix, faults in within(find_faults(run), ("measured", "general")):
        applied = Applied(NATIVE, matrix, "general")
        misses[matrix.name] = [each.mutant for each in faults if applied.outcome(each.mutant) == "missed"]
    return misses


def caught_by_tolerance(matrix, mutants):
    """By the least power of ten, as atol and rtol, at which the correct solution passes every workload."""
    tightened = (Applied(NATIVE.at_tolerance(each), matrix, "general") for each in TOLERANCES)
    tightest = next((each for each in tightened if len(each.fair) == len(each.trials)), None)
    return tightest.outcomes(mutants).count("caught") if tightest else 0


def kills_by_input(run, misses):
    """Inputs that every problem can be given, in words, each with the misses that it is known to catch."""
    kills = defaultdict(set)
    for matrix in run.matrices:
        candidates, places = Candidates(matrix, "measured", "general"), matrix.plan.places
        for index in candidates.trials:
            recipe, order = (trial := matrix.plan.trials[index]).recipe, trial.conditions.order_label
            if recipe.sizes in (places.stated, *places.edges[:1]):
                where = "in the main workload" if recipe.sizes == places.stated else "at a ragged shape"
                words = f"{replace(recipe, sizes={}).describe()} {where}, in {order}"
                kills[words] |= {each.id for each in misses[matrix.name] if candidates.kills(each, index)}
    return kills


def tables(run):
    """Markdown, by title."""
    parts = {
        name: replace(run, matrices=[each for each in run.matrices if each.audited.subject.problem.format == format])
        for format, name in BENCHMARKS.items()
    } | {"All": run}
    misses = misses_in(run)
    by_tolerance = {each.name: caught_by_tolerance(each, misses[each.name]) for each in run.matrices}
    kills = kills_by_input(run, misses)
    pair = max(itertools.combinations(sorted(kills), 2), key=lambda pair: len(kills[pair[0]] | kills[pair[1]]))
    overall, families, mends = [], [], []
    for name, part in parts.items():
        general, fixed = native(part), native(part, "fixed")
        counts = len(part.matrices), sum(map(is_narrow, part.matrices)), general.witnessed, missed(general)
        false_rejects = f"{general.false_rejects} of {general.inputs_tried}"
        overall.append((name, *counts, fixed.witnessed, missed(fixed), general.undecided, false_rejects))
        families.append((name, *(missed(general.families[each]) for each in FAMILIES)))
        ids = {each.id for matrix in part.matrices for each in misses[matrix.name]}
        caught = sum(by_tolerance[each.name] for each in part.matrices), len(ids & (kills[pair[0]] | kills[pair[1]]))
        mends.append((name, len(ids), *(general.reasons[e] for e in REASONS), *(share(e, len(ids)) for e in caught)))
    listed = ["Faults at a listed workload", "Of those, missed"]
    witnessed = ("Witnessed", *(general.families[each].witnessed for each in FAMILIES))
    caught_by = ["Caught by the tightest tolerance", "By two more inputs"]
    return {
        "What each benchmark misses": table(
            ["Benchmark", "Problems", "In narrow types", "Faults", "Missed", *listed, "Undecided", "False rejects"],
            overall,
        ),
        "Its misses by family": table(["Missed by", *map(str.capitalize, FAMILIES)], [witnessed, *families]),
        "What would mend them": table(["Benchmark", "Misses", *map(str.capitalize, REASONS), *caught_by], mends)
        + f"\n\nThe two inputs are {pair[0]}; and {pair[1]}.",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path, nargs="?", default=Path("@frontier"))
    for title, markdown in tables(open_run(parser.parse_args().run).whole()).items():
        print(f"\n### {title}\n\n{markdown}")
