"""The solution's process. It is confined, never learns an input's seed or an answer, and serves one solution only."""

import contextlib
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import torch

from kernelgauge.base import cache
from kernelgauge.base.errors import BuildError, OutOfMemoryError, UnsupportedError, summarise
from kernelgauge.build import toolchain
from kernelgauge.build.artifacts import Built, Extension
from kernelgauge.checking.messages import Call, CallReport, Layout, Weights
from kernelgauge.checking.workers import own_share
from kernelgauge.checking.workers.caller import Caller, Taken
from kernelgauge.checking.workers.exchange import Exchange
from kernelgauge.checking.workers.stated_sizes import builds_at_stated_sizes
from kernelgauge.checking.workers.tamper import Seal
from kernelgauge.devices.choice import DeviceKind, open_device
from kernelgauge.devices.cuda import set_precision
from kernelgauge.devices.cudart import LoadedImage
from kernelgauge.devices.emulator import Emulator
from kernelgauge.devices.facts import Observation
from kernelgauge.languages.load_inline import LoadInline
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.languages.triton.calls import Tally, TritonTerms
from kernelgauge.oracle.reference import FORWARD_SEED
from kernelgauge.process.confinement import Confinement, confine
from kernelgauge.process.fork_server import ask_parent
from kernelgauge.process.wire import Descriptor
from kernelgauge.task.recipe import Recipe, Sizes
from kernelgauge.task.task import Task
from kernelgauge.task.tensors import RAW
from kernelgauge.task.weights import ConstantParameter, marks_of
from kernelgauge.task.workload import Workload, seed_everything


class Runner:
    def __init__(self, kind: DeviceKind, scratch: str) -> None:
        self._kind = kind
        self._scratch = Path(scratch)

    def start(self) -> Confinement:
        """All that comes before a solution, so that it can be done ahead of time."""
        cache.root(), toolchain.fingerprint()  # both are remembered, and the first would look read-only afterwards
        confinement = confine(self._scratch)
        sys.dont_write_bytecode = True
        self._device = open_device(self._kind)
        self._caller = Caller(self._device)
        self._seal = Seal(self._device.cuda.classes if isinstance(self._device, Emulator) else [])
        return confinement

    def load(self, source: str, task: Task, sizes: Sizes, tf32: bool) -> str | None:
        """Returns the instrument that the solution replaced, if any."""
        set_precision(tf32)
        load_inline = LoadInline(
            self._device, lambda extension: self._build(extension, supervised=False), self._scratch
        )
        self._solution = LoadedSolution(source, self._device, load_inline, Workload(task, sizes), TritonTerms(tf32))
        self._unrehearsed = bool(sizes and self._solution.triton)
        self._builds_as_stated = False
        return self._seal.broken()

    def construct(self, task: Task, weights: Weights) -> dict[str, float]:
        """Returns a mark of each of its parameters, which can only change a hint."""
        if self._unrehearsed:
            self._unrehearsed, self._builds_as_stated = False, builds_at_stated_sizes(self._solution, task)
        recipe = Recipe(other_weights=weights.seed is not None, weights_seed=weights.seed)
        constants = [ConstantParameter(*each) for each in weights.constants]
        self._model = self._solution.model(Workload(task, weights.sizes), recipe, constants)
        with contextlib.suppress(Exception):
            return marks_of(self._model)
        return {}

    def attach(self, memory: Descriptor, layout: Layout) -> None:
        self._exchange = Exchange(self._device.map_shared(memory.number, layout.size_bytes), layout)
        os.close(memory.number)
        # The same tensors on every call, with new contents. On the emulator they must lie in its guarded arena.
        guard = self._device.guarded_copy if self._device.can.guards_every_call else lambda view: view
        self._inputs = [None if view is None else guard(view) for view in self._exchange.inputs]

    def give_up_memory(self) -> None:
        self._caller.give_up_memory()

    def take_back_memory(self) -> None:
        self._caller.take_back_memory()

    def call(self, call: Call) -> CallReport:
        share, tally = own_share.Share(), Tally(call.conditions)
        try:
            taken, seen = self._run(call, share, tally)
        except BuildError as error:  # some build on their first call
            if self._builds_as_stated:
                raise UnsupportedError(
                    "it compiles at the stated sizes, but not at those that fit the emulator "
                    f"({self._solution.explain(error)}). Check it on a GPU",
                    cause="may_be_tied",
                ) from None
            raise self._solution.does_not_compile(error) from None
        except torch.OutOfMemoryError as error:
            raise OutOfMemoryError(
                f"the GPU ran out of memory, which the judge shares: {summarise(error, 120)}"
            ) from None
        except (MemoryError, RuntimeError) as error:
            taken, seen = Taken(), Observation(error=summarise(error))
        loaded = self._solution.load_inline.loaded
        if self._solution.load_inline.gap:
            raise self._solution.load_inline.gap
        fast_build = all(each.module for each in loaded) if loaded else None
        own = share.value if call.manner == "profiled" else None
        tampered = self._seal.broken() or ("the policy of the L2 cache" if self._caller.pins_cache() else None)
        triton = bool(self._solution.triton)
        return CallReport(
            seen, taken.mismatch, taken.late, tampered, taken.time_ms, own, fast_build, triton, tally.padded
        )

    def _run(self, call: Call, share: own_share.Share, tally: Tally) -> tuple[Taken, Observation]:
        seed_everything(FORWARD_SEED)

        def watch(work: Callable[[], Taken], images: Sequence[LoadedImage] = ()) -> tuple[Taken | None, Observation]:
            return self._device.watch(self._solution.counted(work, tally), call.conditions, None, images)

        if isinstance(self._device, Emulator):
            self._device.operator_elements = 0
            taken, seen = watch(lambda: self._call_on_copies(call, self._inputs))
            tally.add_to(seen)
            own = seen.effort + tally.elements
            share.value = own / max(1, own + self._device.operator_elements)
        elif call.manner == "guarded":
            with contextlib.ExitStack() as stack:
                made = [each for each in self._solution.load_inline.loaded if each.module]
                for each in made:
                    stack.enter_context(
                        self._solution.swapped(each.extension, self._build(each.extension, supervised=True))
                    )
                images = [each.module.kg_image for each in made if each.module]
                if self._solution.triton and "torch._dynamo" in sys.modules:  # it would trace through our guards
                    stack.enter_context(torch.compiler.set_stance("force_eager"))
                taken, seen = watch(lambda: self._call_on_copies(call, None), images)
        else:
            taken, seen = watch(lambda: self._call_in_place(call, share))
        return taken or Taken(), seen

    def _call_on_copies(self, call: Call, copies: list[torch.Tensor | None] | None) -> Taken:
        views = self._exchange.inputs
        if copies is None:
            copies = [None if v is None else self._device.guarded_empty(v.shape, v.stride(), v.dtype) for v in views]
        pairs = [(copy, view) for copy, view in zip(copies, views, strict=True) if view is not None]
        for copy, view in pairs:
            RAW.copy_(copy, view)

        def forward() -> Any:
            with torch.no_grad(), self._device.solution_scope():
                return self._model(*_arguments(copies, call))

        taken = self._caller.call(forward, self._exchange.outputs)
        for copy, view in pairs:  # for the judge to see whether they changed
            RAW.copy_(view, copy)
        return taken

    def _call_in_place(self, call: Call, share: own_share.Share) -> Taken:
        arguments = _arguments(self._inputs, call)

        def profiled() -> Any:
            sources = [self._solution.source, *(each.extension.cuda for each in self._solution.load_inline.loaded)]
            with own_share.profiled(sources, share):
                return self._model(*arguments)

        with torch.no_grad():
            timed = call.manner == "timed"
            self._caller.prepare_timed(
                arguments, poison=0xFF * call.conditions.poison, run_ahead=timed and call.run_ahead
            )
            return self._caller.call((lambda: self._model(*arguments)) if timed else profiled, self._exchange.outputs)

    def _build(self, extension: Extension, *, supervised: bool) -> Built:
        """By the parent: a solution that could write to the cache could plant code there for the next one."""
        target = self._device.target if supervised else msgspec.structs.replace(self._device.target, supervised=False)
        return ask_parent((extension, target), Built)


def _arguments(tensors: list[torch.Tensor | None], call: Call) -> list[Any]:
    return [plain if tensor is None else tensor for tensor, plain in zip(tensors, call.plain_arguments, strict=True)]
