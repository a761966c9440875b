"""What a problem's own benchmark would say of a solution, from the calls that were made on the problem's own values."""

from kernelgauge.checking.result import Native, Result
from kernelgauge.task.task import Task


def on_calls(task: Task, result: Result, complaints: dict[int, str | None], *, met_all: bool) -> Native | None:
    """`complaints` are by workload: empty for none, and None where it is not known.

    `met_all`: every workload that the device can run had its turn.
    """
    for place, words in sorted((place, words) for place, words in complaints.items() if words):
        workload = result.workloads[place]
        where = f"In {workload.name}" if task.workloads else "On the problem's own values"
        return Native(False, f"{where}{', shrunk' * bool(workload.shrunk_to)}, {words.rstrip('.')}.")
    if not met_all or None in complaints.values():
        return None
    total, shrunk = len(result.workloads), sum(bool(result.workloads[place].shrunk_to) for place in complaints)
    where = f"{len(complaints)} of its {total} workloads" if len(complaints) < total else "every workload"
    return Native(True, f"It is within that check's tolerance on {where}{f', {shrunk} of them shrunk' * bool(shrunk)}.")


def final_word(task: Task, solution: str, result: Result) -> Native | None:
    if used := [each for each in task.forbidden if each in solution]:
        return Native(False, f"Its text holds {used[0]!r}, which the problem forbids.")
    if task.reference or result.cause == "may_be_tied":  # a function has no benchmark
        return None
    return Native(False, "It does not build.") if result.verdict == "build_error" else result.native
