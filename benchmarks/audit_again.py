"""Some of the study's problems, audited afresh: beside the shipped run, or beside another checkout of kernelgauge.

python benchmarks/audit_again.py KERNELBENCH --out FOLDER [--problems 20] [--against OTHER_CHECKOUT] [STUDY'S OPTIONS]

The problems are the first by a hash of their names. Each side has an empty cache. Statuses are compared for the
mutants that both sides sampled.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from kernelgauge.analysis.intervals import miss_interval
from kernelgauge.analysis.outcomes import Applied
from kernelgauge.analysis.witness import status_of
from kernelgauge.base.cache import digest
from kernelgauge.run.opening import open_run
from kernelgauge.trials.protocols import find_protocols

PROTOCOLS = "kernelbench-v0.1", "kernelbench", "kernelgauge"


def study(checkout, problems, out, options):
    path = os.pathsep.join(filter(None, [str(checkout / "src"), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, checkout / "benchmarks/study.py", problems, "--out", out, *options]
    with tempfile.TemporaryDirectory() as cache:
        started = time.perf_counter()
        subprocess.run(command, env=os.environ | {"PYTHONPATH": path, "KERNELGAUGE_CACHE": cache}, check=True)
        print(f"{checkout}: {time.perf_counter() - started:.0f} s", flush=True)
    return out


def describe(path, names):
    """Prints its miss rates. Returns the status of each mutant, by what it changes: a graft's ids follow its text."""
    run, statuses, counts = open_run(path), {}, {each: [] for each in PROTOCOLS}
    for matrix in run.read([name for name in run.names if name in names]):
        singles = [each for each in matrix.mutants if not each.mutation.second_rule]
        found = [status_of(matrix, each, "measured", "general") for each in singles]
        statuses |= {(matrix.name, e.site, e.mutation.rule, e.diff): s for e, s in zip(singles, found, strict=True)}
        faults = [each for each, status in zip(singles, found, strict=True) if status == "witnessed"]
        for protocol in find_protocols(PROTOCOLS):
            missed = Applied(protocol, matrix, "general").outcomes(faults).count("missed")
            counts[protocol.name].append((missed, len(faults)))
    print(f"{path}: {dict(Counter(statuses.values()))}")
    for name, pairs in counts.items():
        missed, faults = zip(*pairs, strict=True)
        low, high = miss_interval(missed, faults)
        print(
            f"  {name} misses {sum(missed)} of {sum(faults)}, {sum(missed) / sum(faults):.1%} ({low:.1%} to {high:.1%})"
        )
    return statuses


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--problems", type=int, default=20)
    parser.add_argument("--against", type=Path)
    arguments, options = parser.parse_known_args()
    files = {f"{each.parent.name}/{each.stem}": each for each in arguments.checkout.glob("KernelBench/level[12]/*.py")}
    names = sorted(files, key=lambda each: digest(each.encode()))[: arguments.problems]
    for name in names:
        (copy := arguments.out / "KernelBench" / f"{name}.py").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(files[name], copy)
    ours = study(Path(__file__).parents[1], arguments.out, arguments.out / "ours", options)
    theirs = arguments.against and study(arguments.against, arguments.out, arguments.out / "theirs", options)
    now, before = describe(ours, names), describe(theirs or Path("@kernelbench"), names)
    changes = Counter(f"{before[key]} to {now[key]}" for key in now.keys() & before.keys() if before[key] != now[key])
    print(f"Of {len(now.keys() & before.keys())} mutants in both, {changes.total()} changed: {dict(changes)}")


if __name__ == "__main__":
    main()
