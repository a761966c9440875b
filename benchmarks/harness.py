"""Runs KernelBench's own `eval_kernel_against_ref` from a checkout of yours, in a process of its own."""

import argparse
import importlib.util
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import MagicMock


def judge(checkout, problem, solution, *, timed=False, build_folder=None, build_only=False):
    """The harness's result for two source texts, with the seconds that it took, not counting its imports."""
    with tempfile.TemporaryDirectory() as folder:
        job = {"problem": problem, "solution": solution, "timed": timed, "build_only": build_only}
        job["build"] = str(build_folder or Path(folder, "build"))
        Path(folder, "job.json").write_text(json.dumps(job))
        done = subprocess.run([sys.executable, __file__, str(checkout), folder], capture_output=True, text=True)
        result = Path(folder, "result.json")
        if not result.exists():
            return {"compiled": None, "correctness": False, "seconds": None, "detail": done.stderr[-300:]}
        return json.loads(result.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.checkout / "src"))
    for name in ("openai", "litellm", "dotenv"):  # it imports these, and judges without them
        if importlib.util.find_spec(name) is None:
            sys.modules[name] = MagicMock()
    from kernelbench.eval import build_compile_cache, eval_kernel_against_ref

    job = json.loads((arguments.folder / "job.json").read_text())
    started = time.perf_counter()
    if job["build_only"]:
        result = {"compiled": build_compile_cache(job["solution"], build_dir=job["build"])[0]}
    else:
        found = eval_kernel_against_ref(
            job["problem"],
            job["solution"],
            num_correct_trials=5,
            measure_performance=job["timed"],
            build_dir=job["build"],
        )
        keys = ("correctness_trials", "max_difference", "runtime_error", "compilation_error")
        detail = "; ".join(f"{key} {str(found.metadata[key])[:150]}" for key in keys if key in found.metadata)
        result = {"compiled": found.compiled, "correctness": found.correctness, "detail": detail}
    result["seconds"] = time.perf_counter() - started
    (arguments.folder / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
