"""The solution's process. It is confined, never learns an input's seed or an answer, and serves one solution only."""

import contextlib
import functools
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import torch

from kernelgauge.base.errors import BuildError, OutOfMemoryError, UnsupportedError, summarise
from kernelgauge.build.artifacts import Built, Extension, Target
from kernelgauge.checking.messages import CallReport, Clue, Layout, Order, RunnerCalls, Weights
from kernelgauge.checking.workers import own_share
from kernelgauge.checking.workers.caller import Caller, Taken
from kernelgauge.checking.workers.exchange import Exchange, Outline
from kernelgauge.checking.workers.locating import watching
from kernelgauge.checking.workers.repeats import repeat
from kernelgauge.checking.workers.spills import with_spills
from kernelgauge.checking.workers.stated_sizes import builds_at_stated_sizes, compile_for_a_gpu, strays_only_at
from kernelgauge.checking.workers.tamper import Seal, refusing_forged_errors
from kernelgauge.compat.autograd import noting_backward_passes
from kernelgauge.compat.torch_errors import is_device_error, is_out_of_memory
from kernelgauge.compat.torch_profiler import device_profile
from kernelgauge.compat.triton_cache import packed_cache, unpack_cache
from kernelgauge.devices.base import Device
from kernelgauge.devices.choice import DeviceKind, open_device
from kernelgauge.devices.cuda import set_precision
from kernelgauge.devices.emulator import Emulator
from kernelgauge.devices.facts import Conditions, Observation
from kernelgauge.formats.opening import open_workload
from kernelgauge.languages.load_inline import LoadInline
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.languages.triton.calls import Tally, TritonTerms
from kernelgauge.oracle.facts import Legality
from kernelgauge.oracle.reference import FORWARD_SEED
from kernelgauge.process.fork_server import ask_parent
from kernelgauge.process.wire import Descriptor
from kernelgauge.task.call import Ready
from kernelgauge.task.code import Solution
from kernelgauge.task.inputs import Inputs
from kernelgauge.task.recipe import Recipe, Sizes
from kernelgauge.task.results import Left
from kernelgauge.task.task import Task
from kernelgauge.task.tensors import RAW
from kernelgauge.task.weights import ConstantParameter, marks_of
from kernelgauge.task.workload import seed_everything


class Runner(RunnerCalls):
    def __init__(self, kind: DeviceKind, scratch: str) -> None:
        self._kind = kind
        self._scratch = Path(scratch)
        self._seal: Seal | None = None

    def start(self) -> None:
        """All that comes before a solution, so that it can be done ahead of time."""
        try:
            self._open(open_device(self._kind))
            if self._kind == "cuda":
                with device_profile():  # all this is slow the first time, when a solution would hold the GPU
                    self._caller.warm_up()
                    self._device.watch(lambda: self._device.guarded_bytes(1), Conditions())
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise OutOfMemoryError("The GPU has no memory left for a solution. Stop whatever else holds it.") from None
        self._seal = Seal(self._device.cuda.classes if isinstance(self._device, Emulator) else [])

    def _open(self, device: Device) -> None:
        self._device, self._caller = device, Caller(device)
        self._backward_passes: set[str] | None = None  # known after the first call

    def compile_ahead(self, solution: Solution, task: Task, tf32: bool, arch: str, seconds: float) -> bytes:
        """In a process that is given nothing else to do. What was compiled before it stopped still serves."""
        threads = ThreadPoolExecutor(1)
        with contextlib.suppress(Exception):
            threads.submit(compile_for_a_gpu, solution, task, tf32, arch).result(seconds)
        return packed_cache()

    def take_compiled(self, path: str) -> None:
        with contextlib.suppress(Exception):  # it is of the solution's own making, and may be anything
            unpack_cache(path)

    @refusing_forged_errors()
    def load(self, solution: Solution, task: Task, sizes: Sizes, legality: Legality) -> str | None:
        """Returns the instrument that the solution replaced, if any."""
        set_precision(legality.tf32, legality.tf32_convolutions)
        load_inline = LoadInline(self._device, lambda each: self._build(each, supervised=False), self._scratch)
        self._sizes, self._workload = sizes, open_workload(task, sizes, self._device.torch_device)
        self._solution = LoadedSolution(solution, self._device, load_inline, self._workload, TritonTerms(legality.tf32))
        self._unrehearsed = bool(sizes and self._solution.triton)
        self._builds_as_stated = False
        return self._seal.broken() if self._seal else None

    @refusing_forged_errors()
    def construct(self, task: Task, weights: Weights, forget_calls: bool) -> dict[str, float]:
        """Returns a mark of each of its parameters, which can only change a hint."""
        if self._unrehearsed:
            self._unrehearsed, self._builds_as_stated = False, builds_at_stated_sizes(self._solution, task)
        if weights.sizes != self._sizes:
            self._sizes, self._workload = weights.sizes, open_workload(task, weights.sizes, self._device.torch_device)
        if forget_calls:
            self._solution.forget_calls()
        vars(self).pop("_model", None)  # the device may not hold two
        recipe = Recipe(other_weights=weights.seed is not None, weights_seed=weights.seed)
        constants = [ConstantParameter(*each) for each in weights.constants]
        self._model = self._solution.model(self._workload, recipe, constants)
        with contextlib.suppress(Exception):
            return marks_of(self._model)
        return {}

    def warm_libraries(self) -> None:
        """cuDNN and cuBLAS take up to half a second to start, which need not keep others from the GPU."""
        with contextlib.suppress(Exception):
            layers, some = list(self._model.modules()), torch.empty(8, 8, 8, 8, device=self._device.torch_device)
            if any(isinstance(each, torch.nn.modules.conv._ConvNd) for each in layers):
                torch.conv2d(some, some, some[0, 0, 0])
            if any(isinstance(each, torch.nn.Linear) for each in layers):
                torch.addmm(some[0, 0, 0], some[0, 0], some[0, 0])

    def attach(self, memory: Descriptor, layout: Layout) -> None:
        self._exchange = Exchange(self._device.map_shared(memory.number, layout.size_bytes), layout)
        os.close(memory.number)
        # The same tensors on every call, with new contents. On the emulator they must lie in its guarded arena.
        shared = self._exchange.memories
        self._memories = list(map(self._device.guarded_copy, shared)) if self._device.can.guards_every_call else shared
        self._last_inputs: Inputs | None = None
        if self._device.can.has_own_memory:  # so that even the first call's outputs start as poison
            self._caller.reserve([each.span.size_bytes for each in layout.results])

    def give_up_memory(self) -> None:
        self._caller.give_up_memory()

    def take_back_memory(self) -> None:
        self._caller.take_back_memory()

    @refusing_forged_errors()
    def strays_at(self, task: Task, sizes: Sizes) -> str | None:
        return strays_only_at(self._solution, self._workload, open_workload(task, sizes))

    @refusing_forged_errors()
    def call(self, order: Order) -> CallReport:
        share, tally, solution = own_share.Share(), Tally(order.conditions), self._solution
        clues: list[Clue] = []
        self._caller.bytes_per_ms = order.bytes_per_ms
        with solution.imports.active():
            outline = Outline.unpacked(order.call, self._workload)
        try:
            with contextlib.ExitStack() as stack:
                if self._backward_passes is None:
                    solution.require_fit(self._model, outline.call.inputs.outline)
                    self._backward_passes = set()
                    stack.enter_context(noting_backward_passes(self._backward_passes))
                if order.watched:
                    stack.enter_context(watching(solution, self._device, self._compile, tally, clues))
                taken, seen = self._run(order, outline, share, tally)
        except BuildError as error:  # some build on their first call
            if self._builds_as_stated:
                raise UnsupportedError(
                    "it compiles at the stated sizes, but not at those that fit the emulator "
                    f"({solution.explain(error)}). Check it on a GPU",
                    cause="may_be_tied",
                ) from None
            raise solution.does_not_compile(error) from None
        except torch.OutOfMemoryError as error:
            message = f"the GPU ran out of memory, which the judge shares: {summarise(error, 120)}"
            raise OutOfMemoryError(message) from None
        except (MemoryError, RuntimeError) as error:
            taken, seen = Taken(), Observation(error=summarise(error), device_error=is_device_error(error))
        if solution.load_inline.gap:
            raise solution.load_inline.gap
        loaded, mismatch = solution.load_inline.loaded, taken.mismatch
        tampered = self._seal.broken() if self._seal else None
        return CallReport(
            seen,
            mismatch=str(mismatch) if mismatch else None,
            mismatched=mismatch.part if mismatch else None,
            only_in_type=bool(mismatch and mismatch.in_type),
            late=taken.late,
            tampered=tampered or ("the policy of the L2 cache" if self._caller.pins_cache() else None),
            times=taken.times,
            repeated=taken.repeated,
            own_share=share.value,
            busy_ms=share.busy_ms,
            kernels=with_spills(share.kernels, solution) if self._kind == "cuda" else share.kernels,
            fast_build=all(each.module for each in loaded) if loaded else None,
            uses_triton=solution.uses_triton,
            padded=tally.padded,
            backward_passes=sorted(self._backward_passes or ()),
            raised_at=solution.raised_at,
            clues=clues,
        )

    def _run(self, order: Order, outline: Outline, share: own_share.Share, tally: Tally) -> tuple[Taken, Observation]:
        seed_everything(FORWARD_SEED + order.turn)
        solution = self._solution
        if isinstance(self._device, Emulator):
            self._device.operator_elements = 0
            taken, seen = solution.watch(lambda: self._call_on_copies(order, outline, self._memories), tally)
            work = seen.effort + tally.elements
            share.value = (work - tally.foreign_elements) / max(1, work + self._device.operator_elements)
        elif order.manner == "guarded":
            with contextlib.ExitStack() as stack:
                made = [each for each in solution.load_inline.loaded if each.module]
                for each in made:
                    stack.enter_context(solution.swapped(each.extension, self._build(each.extension, supervised=True)))
                images = [each.module.kg_image for each in made if each.module]
                if solution.uses_triton and "torch._dynamo" in sys.modules:  # it would trace through our guards
                    stack.enter_context(torch.compiler.set_stance("force_eager"))
                taken, seen = solution.watch(lambda: self._call_on_copies(order, outline, None), tally, images)
        else:
            taken, seen = solution.watch(lambda: self._call_in_place(order, outline, share), tally)
        return taken or Taken(), seen

    def _call_on_copies(self, order: Order, outline: Outline, memories: list[torch.Tensor] | None) -> Taken:
        shared = self._exchange.memories
        if memories is None:
            memories = list(map(self._device.guarded_copy, shared))
        else:
            _copy(memories, shared)
        run = self._ready(order, outline, memories)

        def scoped(*between: Any) -> Left:
            with self._device.solution_scope():
                return run(*between)

        taken = self._caller.call(scoped, outline, self._exchange.results)
        _copy(shared, memories)  # for the judge to see whether they changed
        return taken

    def _call_in_place(self, order: Order, outline: Outline, share: own_share.Share) -> Taken:
        if order.repeated_for_ms:
            ready = functools.partial(self._ready, order, outline, self._memories)
            written = self._memories if outline.call.writable else []
            repeated = repeat(self._caller, ready, written, order.repeated_for_ms, run_ahead=order.run_ahead)
            once = msgspec.structs.replace(order, repeated_for_ms=0)
            return replace(self._call_in_place(once, outline, share), repeated=repeated)
        run = self._ready(order, outline, self._memories)

        def profiled(*between: Any) -> Left:
            with own_share.profiled(self._solution.own_kernels, share):
                return run(*between)

        timed, poison = order.manner == "timed", 0xFF * order.conditions.poison
        self._caller.prepare_timed(self._memories, poison=poison, run_ahead=timed and order.run_ahead)
        return self._caller.call(run if timed else profiled, outline, self._exchange.results)

    def _ready(self, order: Order, outline: Outline, memories: list[torch.Tensor]) -> Ready:
        inputs, last = outline.call.inputs.over(memories), self._last_inputs
        if memories is self._memories:
            if last:
                inputs.tensors.update(
                    {name: last.tensors[name] for name, _ in inputs.places.items() & last.places.items()}
                )
            self._last_inputs = inputs
            # They were filled behind PyTorch's back, and an honest cache of a padded copy goes by this count.
            torch.autograd.graph.increment_version(list(inputs.tensors.values()))
        call = replace(outline.call, inputs=inputs)
        if order.conditions.poison:
            call.poison_destinations()
        return call.ready(self._model)

    def _build(self, extension: Extension, *, supervised: bool) -> Built:
        target = self._device.target if supervised else msgspec.structs.replace(self._device.target, supervised=False)
        return self._compile(extension, target)

    def _compile(self, extension: Extension, target: Target) -> Built:
        """By the parent: a solution that could write to the cache could plant code there for the next one."""
        return ask_parent((extension, target), Built)


def _copy(targets: Sequence[torch.Tensor], sources: Sequence[torch.Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        RAW.copy_(target, source)
