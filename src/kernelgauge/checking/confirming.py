"""What the runner says may be the solution's word. Here it is held against what can be known without asking it."""

import contextlib
import random
import re
import sys
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from kernelgauge.base.errors import InputError, KernelgaugeError, UnsupportedError
from kernelgauge.checking.calls import Calls
from kernelgauge.checking.rejection import Rejection
from kernelgauge.checking.result import Terms
from kernelgauge.devices.capabilities import Capabilities
from kernelgauge.formats.readers.carrying import carried
from kernelgauge.languages.catalogue import UNBUILT, imported_packages
from kernelgauge.languages.emptying import emptied
from kernelgauge.task.code import Solution
from kernelgauge.task.recipe import Shapes, Sizes
from kernelgauge.task.task import Task
from kernelgauge.trials.plan import CheckPlan, places_on

_PLAIN_PACKAGES = {"torch", "numpy", "kernelgauge", *sys.stdlib_module_names}
# All that the emulator or the fast build may turn down in the runner, beyond what other packages bring.
_MAY_BE_LACKING = re.compile(
    r"(?i)graph|capture|asm|cublas|cooperative|cluster|cutlass|cute/|sycl|__file__|ldflags|is_python_module"
    r"|include_paths|\bload\(|import_module|__import__|ctypes|barrier|pipeline"
)


def doubting(runner: Callable[..., Any], has_grounds: Callable[[], bool]) -> Callable[..., Any]:
    """As `runner`, which is believed that the solution can't be judged only if there are grounds for that."""

    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return runner(*arguments, **options)
        except UnsupportedError as claim:
            if claim.cause == "checker_failed" or has_grounds():
                raise
            raise InputError(
                f"Its process says that it can't be judged, and nothing in it bears that out: {claim}"
            ) from None

    return call


def may_meet_a_lack(task: Task, solution: Solution, can: Capabilities) -> bool:
    """Generous: to reject an honest kernel is as bad as to pass a wrong one."""
    codes = [solution, task.code, *filter(None, [task.reference])]
    if can.has_own_memory or any(each.module or (each.path and not each.files) for each in codes):
        return True  # others may fill a GPU; and what lies beside a file is not in its text
    texts = [text for each in codes for text in (each.source, *dict(each.files).values())]
    packages = {name.partition(".")[0] for text in texts for name in imported_packages(text)}
    return bool(packages - _PLAIN_PACKAGES) or any(map(_MAY_BE_LACKING.search, texts))


def without_kernels(solution: Solution, terms: Terms, can: Capabilities) -> Solution | None:
    """The same, but that each kernel returns at once. None if it may have some that its text doesn't show."""
    try:
        solution = carried(solution)
    except InputError:
        return None
    texts = {"": solution.source, **dict(solution.files)}
    changed = {name: text for name, each in texts.items() if (text := emptied(each)) is not None}
    imported = set().union(*map(imported_packages, texts.values()))
    uses_cutlass = can.runs_machine_code and any("cutlass/" in each for each in texts.values())
    if solution.module or imported & UNBUILT.keys() or uses_cutlass or len(changed) < len(texts):
        return None
    if changed == texts and (
        terms.access.allow_read or {each.partition(".")[0] for each in imported} - _PLAIN_PACKAGES
    ):
        return None
    return replace(solution, source=changed.pop(""), files=tuple(changed.items()))


def is_right_anyway(calls: Calls, task: Task, can: Capabilities, shapes: Shapes, sizes: Sizes, seed: int) -> bool:
    """Of a solution whose kernels were emptied. An honest one fails its first call, so this costs little."""
    plan = CheckPlan(places_on(can, task, shapes, sizes), "fixed", shapes.float_inputs, random.Random(seed))
    rounds = [(sizes, plan.values()), *((each, plan.at_workload(each, timed=False)) for each in shapes.workloads)]
    with contextlib.suppress(Rejection, KernelgaugeError):
        made = []
        for each, trials in rounds:
            calls.turn_to(each)
            made += [calls.make(trial, "timed" if can.times else "guarded") for trial in trials]
        return any(not isinstance(each, str) and each.sharp for each in made)
    return False
