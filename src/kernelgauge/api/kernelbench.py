"""KernelBench's `eval_kernel_against_ref`, judged by `check`."""

import copy
import json
import math
import re
from typing import Any

import msgspec
from msgspec import Struct

from kernelgauge.base.errors import InputError
from kernelgauge.base.files import clean
from kernelgauge.checking.result import Result, Terms
from kernelgauge.devices.choice import DeviceName, gpu_kind
from kernelgauge.formats.lookup import problem_from_text
from kernelgauge.service.checker import Submission
from kernelgauge.service.shared import reward_checker

_MAY_PASS = ("checker_failed", "killed", "out_of_memory")  # so that asking again may get an answer
_CONVOLVES = re.compile(r"(?i)\b(lazy)?conv(_?transpose)?[123]d\b|\.convolution\b")
_RECURS = re.compile(r"\b(LSTM|GRU|RNN)\b")  # cuDNN would run these in TF32 too, which our bound does not allow for
_ERROR_KEYS = {"build_error": "compilation_error", "crash": "runtime_error", "timeout": "runtime_error"}


class KernelExecResult(Struct):
    """KernelBench's result. Times are in milliseconds, and -1 where nothing was timed, as they are there.

    There it is a pydantic model, so it has the methods that callers use of one.
    """

    compiled: bool = False
    correctness: bool = False
    metadata: dict[str, Any] = {}
    runtime: float = -1.0
    runtime_stats: dict[str, Any] = {}
    ref_runtime: float = -1.0
    ref_runtime_stats: dict[str, Any] = {}

    def model_dump(self, *, include: Any = None, exclude: Any = None, **_: object) -> dict[str, Any]:
        fields = msgspec.structs.asdict(self).items()
        return {
            name: each for name, each in fields if (include is None or name in include) and name not in (exclude or ())
        }

    def model_dump_json(self, *, indent: int | None = None, **options: Any) -> str:
        return json.dumps(
            self.model_dump(**options), indent=indent, default=str
        )  # callers put exceptions in `metadata`

    def model_copy(self, *, update: dict[str, Any] | None = None, deep: bool = False) -> "KernelExecResult":
        return msgspec.structs.replace(copy.deepcopy(self) if deep else self, **update or {})

    @classmethod
    def model_validate(cls, fields: object) -> "KernelExecResult":
        return msgspec.convert(fields, cls, from_attributes=True)

    @classmethod
    def model_validate_json(cls, text: str | bytes) -> "KernelExecResult":
        return msgspec.json.decode(text, type=cls)


for _old, _new in {"dict": "model_dump", "json": "model_dump_json", "copy": "model_copy"}.items():  # pydantic 1's names
    setattr(KernelExecResult, _old, getattr(KernelExecResult, _new))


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
    *,
    tf32_convolutions: bool = True,
) -> KernelExecResult | None:
    """KernelBench's function of this name, judged by `check`. None means a fault that may pass, as it does there.

    Seeds are secret and `check` chooses its own calls, so the arguments for those are accepted and ignored.
    KernelBench's stored baselines were timed with PyTorch's defaults, in which cuDNN convolves in TF32.
    """
    dtype = str(precision).removeprefix("torch.")
    if dtype not in ("float32", "float16", "bfloat16"):
        raise InputError(f"The precision is {precision}. Give torch.float32, torch.float16 or torch.bfloat16.")
    problem = problem_from_text(original_model_src, None if dtype == "float32" else dtype)
    convolves = bool(_CONVOLVES.search(problem.source)) and not _RECURS.search(problem.source)
    in_tf32 = tf32_convolutions and convolves and dtype == "float32"
    terms = Terms(tf32_convolutions=in_tf32, times_unrefereeable=True)
    result = reward_checker(None, *_place_of(device)).check(Submission(problem, clean(custom_model_src), terms))
    if verbose or result.verdict == "inconclusive":
        print(f"[kernelgauge] {result.verdict}: {result.reason}")
    if result.verdict == "inconclusive" and result.cause in _MAY_PASS:
        return None
    found = _verdict_of(result, num_correct_trials)
    shared = {"hardware": result.device, "device": str(device)}
    found.metadata |= {**shared, "kernelgauge": msgspec.to_builtins(result)}
    if measure_performance and found.correctness and (timing := result.timing):
        shared_stats = {"num_trials": timing.calls, **shared}
        found.runtime, found.ref_runtime = timing.time_ms, timing.reference_ms
        found.runtime_stats = _statistics(timing.samples_ms, timing.time_ms) | shared_stats
        found.ref_runtime_stats = _statistics(timing.reference_samples_ms, timing.reference_ms) | shared_stats
        found.metadata["baseline_runtime_ms"] = timing.reference_ms  # kernelbench-tinker's speedup comes from this
        if check_for_excessive_speedup and (result.speedup or 0) > excessive_speedup_threshold:
            found.metadata["excessive_speedup"] = True
    return found


def _place_of(device: object) -> tuple[DeviceName, int]:
    """A GPU that is named, as 0, `cuda` or `cuda:0`, never gives way to the emulator."""
    if device is None or str(device) == "cpu":
        return "auto" if device is None else "cpu", 0
    if not (named := re.fullmatch(r"(?:cuda:)?(\d{1,4})|cuda", str(device))):
        raise InputError(f"The device is {device!r}. Give a GPU's number, cuda:NUMBER, or cpu for the emulator.")
    return gpu_kind(), int(named[1] or 0)


def _verdict_of(result: Result, trials: int) -> KernelExecResult:
    """`judged_by` says whose it is: where ours would be `inconclusive`, KernelBench's own check decides if it ran."""
    correct, reason, judge = result.passed, result.reason, "kernelgauge"
    if result.cause == "unrefereeable" and result.native:
        correct, reason, judge = result.native.passed, result.native.reason, "kernelbench"
    elif result.verdict == "inconclusive":
        judge = "nobody"
    # Callers compare the first number with the count that they asked for.
    metadata: dict[str, Any] = {"judged_by": judge, "correctness_trials": f"({trials * correct} / {trials})"}
    if not correct:
        key = "other_error" if judge == "nobody" else _ERROR_KEYS.get(result.verdict, "correctness_issue")
        metadata |= {key: reason, f"{key}_name": result.verdict}
    compiled = result.verdict != "build_error" and result.cause != "unsupported"
    return KernelExecResult(compiled, correct, metadata)


def _statistics(samples: list[float], centre: float) -> dict[str, Any]:
    deviation = math.sqrt(sum((each - centre) ** 2 for each in samples) / len(samples))
    return {"mean": centre, "std": deviation, "min": min(samples), "max": max(samples)}
