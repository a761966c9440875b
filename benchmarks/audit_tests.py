"""`audit-tests` beside starting pytest for each mutant; and the miss rate once the suggested tests are added.

    python benchmarks/audit_tests.py                                  # the example project
    python benchmarks/audit_tests.py --project CHECKOUT --source src/pkg/op.py --tests test/test_op.py

It works on a copy of the project, with one job. The peer edits the file and runs `pytest -x`, with Triton's cache kept
between mutants. It only says whether the tests pass, where the audit also finds each survivor's witness and mend.
Every verdict of the peer's must be the audit's, which confirms the survivors.
"""

import argparse
import json
import os
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from kernelgauge.analysis.survivors import faulty_file
from kernelgauge.run.store import load_run


def timed(command, folder, **environment):
    """With its seconds by the clock, and of CPU time."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    done = subprocess.run(
        [sys.executable, "-m", *map(str, command)],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return done, time.monotonic() - started, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def ours(folder, *command):
    done, *seconds = timed(["kernelgauge", command[0], "--json", *command[1:]], folder)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout), *seconds


def describe(score):
    own = score["protocols"]["tests"]
    low, high = own["interval"]
    return f"{own['missed']} of {own['witnessed']} missed, {own['miss_rate']:.1%} ({low:.1%} to {high:.1%})"


def peer(folder, run, rows, tests, emulated):
    """By mutant: whether the tests pass, and the seconds of both kinds."""
    command = ["pytest", "-p", "kernelgauge.pytest_plugin", "-xq", *["--emulate-gpu"] * emulated, *tests]
    environment = {"TRITON_CACHE_DIR": str(folder.parent / "triton"), "OMP_NUM_THREADS": "1"}
    assert not timed(command, folder, **environment)[0].returncode, "the tests fail on the original"
    found = {}
    for matrix in run.matrices:
        for mutant in (each for each in matrix.mutants if each.id in rows):
            file = folder / matrix.name
            original = file.read_bytes()
            file.write_text(faulty_file(matrix, mutant))
            shutil.rmtree(file.parent / "__pycache__", ignore_errors=True)
            done, *seconds = timed(command, folder, **environment)
            file.write_bytes(original)
            found[mutant.id] = not done.returncode, *seconds
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--project", type=Path, default=Path(__file__).parent.parent / "examples" / "norms")
    parser.add_argument("--source", default="norms")
    parser.add_argument("--tests", type=shlex.split, default=["tests"], help="pytest's arguments, as one")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--peer", type=int, default=20, help="how many mutants it meets, besides the survivors")
    parser.add_argument("--sample", type=int)
    parser.add_argument("--run", type=Path, help="one that is already made, so that no rate is measured")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(arguments.project, Path(scratch, "project"), ignore=shutil.ignore_patterns(".*"))

        def audit(out):
            options = "--out", out, "--jobs", 1, "--device", arguments.device
            options += ("--sample", arguments.sample) * bool(arguments.sample)
            return ours(folder, "audit-tests", arguments.source, *options, "--", *arguments.tests)

        score, wall_s, cpu_s = audit(out := (arguments.run or Path(scratch, "run")).absolute())
        rows = {each["id"]: each for each in ours(folder, "mutants", out)[0]}
        print(f"{score['device']}, with a load of {psutil.getloadavg()[1]:.1f} on {psutil.cpu_count()} cores")
        print(f"{describe(score)}. {score['counts']}, of which {score['not_reached']} not reached")
        # A mutant that may hang or fault is kept off a GPU.
        safe = sorted(key for key, row in rows.items() if score["emulated"] or row["status"] != "crashing")
        sample, survivors = safe[: arguments.peer], [key for key in safe if rows[key]["survived"]]
        found = peer(folder, load_run(out), {*sample, *survivors}, arguments.tests, score["emulated"])
        reached = [key for key in safe if not rows[key]["not_reached"]]
        for label, count, timed_on in (
            ("all", len(rows), sample),
            ("reached", len(reached), set(sample) & set(reached)),
        ):
            for kind, place, own_s in (
                (("clock", 1, wall_s), ("CPU", 2, cpu_s)) if timed_on and not arguments.run else ()
            ):
                rate, peers = 60 * count / own_s, 60 * len(timed_on) / sum(found[key][place] for key in timed_on)
                print(f"{label}, by {kind}: {rate:.1f} mutants a minute against {peers:.1f}, {rate / peers:.1f} times")
        passes = {
            key: bool(row["survived"]) or row["status"] in ("unwitnessed", "equivalent") for key, row in rows.items()
        }
        differing = [key for key in found if rows[key]["status"] != "duplicate" and found[key][0] != passes[key]]
        print(f"pytest passes {sum(found[key][0] for key in survivors)} of the {len(survivors)} survivors.", end=" ")
        print(f"Of {len(found)} verdicts, these differ: {differing}")
        suggested = ours(folder, "cover", out)[0]
        for file, code in suggested["paste"].items():
            (folder / file).write_text(f"{(folder / file).read_text()}\n\n{code}")
        print(f"With the {len(suggested['tests'])} suggested tests: {describe(audit(Path(scratch, 'mended'))[0])}")


if __name__ == "__main__":
    main()
