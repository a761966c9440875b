"""`assert_matches`, for a test of anyone's own."""

from collections.abc import Callable
from typing import Any

from kernelgauge.base.errors import InputError, UnsupportedError
from kernelgauge.checking.result import Result, Terms
from kernelgauge.devices.choice import choose_device


def assert_matches(
    candidate: Callable[..., Any], reference: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Result:
    """Raises AssertionError, with the reason, unless `candidate` does what `reference` does.

    The arguments are an example, from which values and layouts are varied; they are left as they are. Gradients are
    judged where one has `requires_grad`. It all runs in this process, on a GPU if there is one, and else emulated.
    """
    __tracebackhide__ = True  # pytest then points at the test's own line
    from kernelgauge.checking.workers.in_process import check_here
    from kernelgauge.compat.whole_process import without_modes
    from kernelgauge.formats.workloads.example import example_task

    for role, each in (("candidate", candidate), ("reference", reference)):
        if not callable(each):
            raise InputError(f"The {role} is {each!r:.60}. Give two functions, and then an example of their arguments.")
    with without_modes(), example_task(candidate, reference, args, kwargs) as task:
        result = check_here(task, "candidate", choose_device("auto"), Terms("general"))
    if result.verdict == "inconclusive":
        raise UnsupportedError(result.reason, cause=result.cause)
    if not result.passed:
        raise AssertionError(
            f"{getattr(candidate, '__name__', 'The candidate')} does not match {task.name}. {result.reason}"
        )
    return result
