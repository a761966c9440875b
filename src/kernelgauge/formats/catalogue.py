"""The formats that we read. Looking here costs no import of torch."""

from typing import Literal, NamedTuple

from kernelgauge.task.task import Task


class Format(NamedTuple):
    workload: str  # its class, in `workloads`
    asks: str  # what a solution defines, as a prompt says it
    answer: str  # with the task's source before it, the reference as a solution
    contract: Literal["fixed", "general"] = "fixed"  # unless its user names one
    protocol: str = "native"  # its benchmark's own check
    demands_type: bool = False  # that check fails an output of another type than the reference's


_FUNCTION = "It defines `{entry}`, which takes the same arguments as the reference and does the same to them."
_DEFINITION = "It defines `run`, which takes the same arguments as the reference's `run` and returns the same outputs."

FORMATS = {
    "kernelbench": Format(
        "kernelbench:KernelBenchWorkload",
        "It defines `ModelNew`, which takes the same constructor arguments\nand inputs as `Model`. "
        "Create the same layers in the same order, so that they get the same weights.",
        "ModelNew = Model",
        protocol="kernelbench",
    ),
    "kernelbench.com": Format(
        "kernelbench_com:KernelBenchComWorkload",
        "It defines `Model`, which takes the same constructor arguments and inputs as the reference's. "
        "It is given the reference's `state_dict`, so its parameters and buffers need the same names.",
        "",
    ),
    "gpu-mode": Format(
        "gpu_mode:GpuModeWorkload",
        "It defines `custom_kernel(data)`, which returns what `ref_kernel(data)` does.",
        "custom_kernel = globals().get('ref_kernel')",
    ),
    "sol-execbench": Format("definitions:SolExecBenchWorkload", _DEFINITION, "", demands_type=True),
    "flashinfer-bench": Format("definitions:FlashInferWorkload", _DEFINITION, "", demands_type=True),
    "function": Format("function:FunctionWorkload", _FUNCTION, "", "general"),
    "example": Format("example:ExampleWorkload", _FUNCTION, "", "general"),
}
NAMED = [name for name in FORMATS if name != "example"]  # that is what `assert_matches` is given, and has no files


def format_of(task: Task) -> Format:
    return FORMATS[task.format]


def reference_as_solution(task: Task) -> str:
    code = task.reference
    if code and code.module:
        return f"from {code.module} import {code.entry.partition('.')[0]}\n"
    return f"{(code and code.source) or task.source}\n{format_of(task).answer}\n"
