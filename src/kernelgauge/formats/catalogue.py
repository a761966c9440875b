"""The formats that we read. Looking here costs no import of torch."""

from typing import Literal, NamedTuple

from kernelgauge.task.task import Task


class Format(NamedTuple):
    workload: str  # its class, within this package
    contract: Literal["fixed", "general"]  # unless its user names one
    varies_layouts: bool = False


FORMATS = {
    "kernelbench": Format("kernelbench:KernelBenchWorkload", "fixed"),
    "function": Format("function:FunctionWorkload", "general"),
    "example": Format("example:ExampleWorkload", "general", varies_layouts=True),
}


def format_of(task: Task) -> Format:
    return FORMATS[task.format]
