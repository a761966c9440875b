"""From a task, which is only data, to the workload that runs it."""

import pkgutil

import torch

from kernelgauge.formats.catalogue import FORMATS
from kernelgauge.task.recipe import Sizes
from kernelgauge.task.task import Task
from kernelgauge.task.workload import CPU, Workload

# All at once, so that they are imported before the workers fork.
_WORKLOADS: dict[str, type[Workload]] = {
    name: pkgutil.resolve_name(f"{__package__}.workloads.{each.workload}") for name, each in FORMATS.items()
}


def open_workload(task: Task, sizes: Sizes | None = None, home: torch.device = CPU) -> Workload:
    return _WORKLOADS[task.format](task, sizes or {}, home)
