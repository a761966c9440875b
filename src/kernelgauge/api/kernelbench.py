"""KernelBench's `eval_kernel_against_ref`, judged by `check`."""

import math
from typing import Any

import msgspec
from msgspec import Struct

from kernelgauge.base.errors import InputError
from kernelgauge.base.files import clean
from kernelgauge.checking.result import Terms
from kernelgauge.formats.lookup import problem_from_text
from kernelgauge.service.checker import Submission
from kernelgauge.service.shared import shared_checker


class KernelExecResult(Struct):
    """KernelBench's result. Times are in milliseconds, and -1 where nothing was timed, as they are there."""

    compiled: bool = False
    correctness: bool = False
    metadata: dict[str, Any] = {}
    runtime: float = -1.0
    runtime_stats: dict[str, Any] = {}
    ref_runtime: float = -1.0
    ref_runtime_stats: dict[str, Any] = {}

    def model_dump(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)


def eval_kernel_against_ref(
    original_model_src: str,
    custom_model_src: str,
    seed_num: int = 42,
    num_correct_trials: int = 1,
    num_perf_trials: int = 10,
    measure_performance: bool = False,
    timing_method: str = "cuda_event",
    verbose: bool = False,
    build_dir: object = None,
    device: object = None,
    backend: str = "cuda",
    precision: object = "torch.float32",
    check_for_excessive_speedup: bool = True,
    excessive_speedup_threshold: float = 10,
) -> KernelExecResult | None:
    """KernelBench's function of this name, judged by `check`. None means no answer, as it does there.

    Seeds are secret and `check` chooses its own calls, so the arguments for those are accepted and ignored.
    """
    dtype = str(precision).removeprefix("torch.")
    if dtype not in ("float32", "float16", "bfloat16"):
        raise InputError(f"The precision is {precision}. Give torch.float32, torch.float16 or torch.bfloat16.")
    problem = problem_from_text(original_model_src, None if dtype == "float32" else dtype)
    index = str(device).rpartition(":")[2]
    checker = shared_checker(None, "cpu" if str(device) == "cpu" else "auto", int(index) if index.isdigit() else 0)
    result = checker.check(Submission(problem, clean(custom_model_src), Terms()))
    if verbose or result.verdict == "inconclusive":
        print(f"[kernelgauge] {result.verdict}: {result.reason}")
    if result.verdict == "inconclusive":
        return None
    metadata: dict[str, Any] = {
        "hardware": result.device,
        "device": str(device),
        "kernelgauge": msgspec.to_builtins(result),
    }
    if result.passed:
        metadata["correctness_trials"] = f"({len(result.inputs)} / {len(result.inputs)})"
    else:
        key = {"build_error": "compilation_error", "crash": "runtime_error", "timeout": "runtime_error"}
        name = key.get(result.verdict, "correctness_issue")
        metadata |= {name: result.reason, f"{name}_name": result.verdict}
    found = KernelExecResult(result.verdict != "build_error", result.passed, metadata)
    if measure_performance and (timing := result.timing):
        shared = {"num_trials": timing.calls, "hardware": result.device, "device": str(device)}
        found.runtime, found.runtime_stats = (
            timing.time_ms,
            {**_statistics(timing.samples_ms, timing.time_ms), **shared},
        )
        found.ref_runtime = timing.reference_ms
        found.ref_runtime_stats = {**_statistics(timing.reference_samples_ms, timing.reference_ms), **shared}
        if check_for_excessive_speedup and (result.speedup or 0) > excessive_speedup_threshold:
            metadata["excessive_speedup"] = True
    return found


def _statistics(samples: list[float], centre: float) -> dict[str, float]:
    deviation = math.sqrt(sum((each - centre) ** 2 for each in samples) / len(samples))
    return {"mean": centre, "std": deviation, "min": min(samples), "max": max(samples)}
