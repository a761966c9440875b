"""Runs KernelBench's own `eval_kernel_against_ref` from a checkout of yours, in a process of its own."""

import argparse
import fcntl
import importlib.util
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import MagicMock

OUT_OF_TIME = "out of time"


def judge(checkout, problem, solution, *, timed=False, build_folder=None, build_only=False, turns=None, limit_s=None):
    """The harness's result for two source texts, with the seconds that it took, not counting its imports.

    With `turns`, a folder, it builds first, and then waits until no other that was given that folder is on the GPU.
    """
    with tempfile.TemporaryDirectory() as folder:
        job = {"problem": problem, "solution": solution, "timed": timed, "build_only": build_only}
        job["build"] = str(build_folder or Path(folder, "build"))
        job["turns"] = turns and str(turns)
        Path(folder, "job.json").write_text(json.dumps(job))
        errors = _run([sys.executable, __file__, str(checkout), folder], limit_s)
        result = Path(folder, "result.json")
        if not result.exists():
            return {"compiled": None, "correctness": False, "seconds": None, "detail": errors[-300:]}
        return json.loads(result.read_text())


def require_answer(result):
    if result["seconds"] is None:
        raise SystemExit(f"The harness gave no answer, so there is nothing to compare with: {result['detail']}")
    return result


def _run(command, limit_s):
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True, "errors": "replace"}
    with subprocess.Popen(command, start_new_session=bool(limit_s), **pipes) as process:
        try:
            return process.communicate(timeout=limit_s)[1]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGTERM)  # which ninja passes on to its compilers
            return OUT_OF_TIME


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.checkout / "src"))
    for name in ("openai", "litellm", "dotenv", "tqdm", "requests"):  # it imports these, and judges without them
        if importlib.util.find_spec(name) is None:
            sys.modules[name] = MagicMock()
    from kernelbench.eval import build_compile_cache, eval_kernel_against_ref

    job = json.loads((arguments.folder / "job.json").read_text())
    started = time.perf_counter()
    if job["turns"]:
        Path(job["turns"], f"{os.getpid()}.started").touch()
    if job["build_only"] or job["turns"]:
        result = {"compiled": build_compile_cache(job["solution"], build_dir=job["build"])[0]}
    if not job["build_only"] and (not job["turns"] or result["compiled"]):
        if job["turns"]:  # held until this process ends, since only then is all its GPU memory free
            fcntl.flock(os.open(job["turns"], os.O_RDONLY), fcntl.LOCK_EX)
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
    if job["turns"]:
        os._exit(0)  # the next need not wait for Python to tidy up


if __name__ == "__main__":
    main()
