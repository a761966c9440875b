"""A check with no workers: the same judge and runner, in the caller's own process, which is left as it was."""

import contextlib
import os
import random
import sys
import tempfile
import types
from collections.abc import Iterator
from unittest import mock

import msgspec
import numpy.random
import torch

from kernelgauge.build.artifacts import Built, Extension, Target
from kernelgauge.build.builder import build
from kernelgauge.checking.attempt import Attempt, settle
from kernelgauge.checking.calls import Calls
from kernelgauge.checking.result import Result, Terms, fresh_seed, no_answer
from kernelgauge.checking.workers.judge import Judge
from kernelgauge.checking.workers.runner import Runner
from kernelgauge.compat.patching import patch, undone_afterwards
from kernelgauge.devices.base import Device
from kernelgauge.devices.capabilities import Capabilities
from kernelgauge.devices.choice import CAPABILITIES, DeviceKind
from kernelgauge.formats.opening import open_workload
from kernelgauge.oracle.facts import Legality
from kernelgauge.process.machine import gpu_turn
from kernelgauge.task.code import Solution
from kernelgauge.task.inputs import Inputs
from kernelgauge.task.recipe import Recipe, Shapes, Sizes
from kernelgauge.task.task import Task

_REAL = "torch.utils.cpp_extension"


def check_here(task: Task, entry: str, kind: DeviceKind, terms: Terms) -> Result:
    """The task supplies the solution, under the name `entry`."""
    can = CAPABILITIES[kind]
    with _as_it_was(can), tempfile.TemporaryDirectory() as scratch:
        judge = Judge(kind)
        judge.owns_process = False
        runner = _UnconfinedRunner(kind, scratch, judge._device)
        runner.device, _ = judge.start()
        runner.emulated = not can.runs_machine_code
        result = no_answer(runner, "", fresh_seed())
        calls = Calls(task, terms, result, can, lambda method, _, *given, timeout_s: getattr(runner, method)(*given))
        calls.judge, solution = judge, Solution("", entry)

        def check() -> None:
            calls.load(solution, {})
            shapes = _shapes_of(open_workload(task).inputs(Recipe(), judge._device.torch_device))
            Attempt(task, solution, terms, result, calls, can).run(shapes, {}).conclude()

        return msgspec.structs.replace(settle(task, solution, result, check), format="function")


def _shapes_of(example: Inputs) -> Shapes:
    floats = sum(each.dtype.is_floating_point for each in example.places.values())
    return Shapes(False, floats, drawn=example.drawn, takes_integers=example.takes_integers)


class _UnconfinedRunner(Runner):
    device: str
    emulated: bool

    def __init__(self, kind: DeviceKind, scratch: str, device: Device) -> None:
        super().__init__(kind, scratch)
        self._open(device)

    def load(self, solution: Solution, task: Task, sizes: Sizes, legality: Legality) -> str | None:
        """Modules that were imported already hold the real `load_inline`, which they may yet call."""
        holders = [each for each in list(sys.modules.values()) if _holds_load_inline(each)]
        tampered = super().load(solution, task, sizes, legality)
        for module in holders:
            patch(module, load_inline=self._solution.load_inline)
        return tampered

    def _compile(self, extension: Extension, target: Target) -> Built:
        return build(extension, target)


def _holds_load_inline(module: object) -> bool:
    names = vars(module) if type(module) is types.ModuleType else {}
    return getattr(names.get("load_inline"), "__module__", "") == _REAL != names.get("__name__")


@contextlib.contextmanager
def _as_it_was(can: Capabilities) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ))  # Triton keeps its settings there
        stack.enter_context(undone_afterwards())
        stack.enter_context(torch.random.fork_rng([0] if can.has_own_memory else []))
        stack.enter_context(torch.inference_mode(False))
        stack.callback(random.setstate, random.getstate())
        stack.callback(numpy.random.set_state, numpy.random.get_state())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)  # as in a worker: on several, one input may give two results
        for owner in (torch.backends.cuda.matmul, torch.backends.cudnn):
            stack.callback(setattr, owner, "allow_tf32", owner.allow_tf32)
        if can.times:
            stack.enter_context(gpu_turn())
        yield
