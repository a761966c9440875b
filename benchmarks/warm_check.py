"""A warm `check` here beside that of another checkout of kernelgauge, in turns, on new solutions and on repeated ones.

python benchmarks/warm_check.py OTHER_CHECKOUT [--rounds 3] [PROBLEM SOLUTION]...

With no files, it takes some of the bundled problems.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
import uuid
from pathlib import Path

BUNDLED = Path(__file__).parents[1] / "src/kernelgauge/bundled"
NAMES = ("relu", "softmax", "matmul", "layer_norm", "row_sum", "cumsum")
SERVE = """import json, sys, time, kernelgauge
for line in sys.stdin:
    started = time.perf_counter()
    result = kernelgauge.check(*json.loads(line))
    print(json.dumps([time.perf_counter() - started, result.verdict, result.reason, result.device]), flush=True)
"""
REST_S = 0.4  # for the next solution's process, which is started ahead


def start(checkout):
    path = os.pathsep.join(filter(None, [str(checkout / "src"), os.environ.get("PYTHONPATH")]))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", SERVE], env=os.environ | {"PYTHONPATH": path}, **pipes)


def ask(side, problem, solution):
    print(json.dumps([problem, solution]), file=side.stdin, flush=True)


def answer(side):
    seconds, verdict, reason, device = json.loads(side.stdout.readline())
    if verdict != "pass":
        raise SystemExit(f"{verdict}: {reason}")
    time.sleep(REST_S)
    return seconds, device


def made_new(source):
    """To every cache, with the same machine code."""
    mark = f"_{uuid.uuid4().hex}"
    return source.replace("__global__", f"/* {mark} */ __global__", 1).replace(
        "tl.program_id(", f"tl.program_id(  # {mark}\n", 1
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("files", type=Path, nargs="*")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_intermixed_args()
    files = arguments.files or [BUNDLED / kind / f"{name}.py" for name in NAMES for kind in ("problems", "solutions")]
    with start(arguments.other) as theirs, start(Path(__file__).parents[1]) as ours:
        sides, ratios = (theirs, ours), {"new": [], "repeated": []}
        for side in sides:
            ask(side, *(each.read_text() for each in files[:2]))
        print(*{answer(side)[1] for side in sides})
        for problem, solution in zip(files[::2], files[1::2], strict=True):
            times = {(side, kind): [] for side in sides for kind in ratios}
            for side in sides * arguments.rounds:
                source = made_new(solution.read_text())
                for kind in ratios:
                    ask(side, problem.read_text(), source)
                    times[side, kind].append(answer(side)[0])
            medians = {key: statistics.median(each) for key, each in times.items()}
            for kind in ratios:
                ratios[kind].append(medians[ours, kind] / medians[theirs, kind])
            told = (f"{kind} {medians[ours, kind]:.2f} s against {medians[theirs, kind]:.2f}" for kind in ratios)
            print(f"{solution.stem[:36]:36} {'; '.join(told)}", flush=True)
    for kind, each in ratios.items():
        print(f"{kind}: {statistics.median(each):.2f} times as long, at the median of {len(each)}")


if __name__ == "__main__":
    main()
