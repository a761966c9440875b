"""What a solution's time is held against: the reference's, and that of its arithmetic at the device's peak."""

import contextlib
import functools
import time
import weakref
from typing import Any

import torch

from kernelgauge.base.errors import UnsupportedError, summarise
from kernelgauge.checking.messages import Repeated, Times
from kernelgauge.checking.result import BaselineKind
from kernelgauge.checking.workers.caller import Caller
from kernelgauge.checking.workers.exchange import Outline
from kernelgauge.checking.workers.repeats import repeat
from kernelgauge.compat.dispatch import EagerDispatchMode
from kernelgauge.oracle.case import PyTorchCase
from kernelgauge.oracle.precision import precision_of
from kernelgauge.oracle.reference import Reference
from kernelgauge.task.call import Call, Model, call_forward
from kernelgauge.task.workload import seed_everything

_MOST_COMPILED = 64  # then PyTorch's compiler forgets them all


class ReferenceClock:
    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._compiled = weakref.WeakKeyDictionary[Reference, Model]()
        self._operations = weakref.WeakKeyDictionary[Reference, int]()
        self._compilations = 0

    def time(
        self, reference: Reference, outline: Outline, into: list[torch.Tensor], baseline: BaselineKind
    ) -> tuple[Times | None, float]:
        """The reference's time, on the solution's call path, and what else that path costs."""
        model: Model = reference.model
        if baseline == "compile":  # whose result is not the one that solutions are compared with
            model, into = self.compiled(reference, outline.call), list(map(torch.empty_like, into))
        call = reference.on_copies(outline.call)
        seed_everything(reference.forward_seed)
        with reference.afresh(reference.model), reference.workload.blamed("while it was timed"):
            for inputs in call.earlier:
                call_forward(model, inputs)
            started, run = time.perf_counter(), call.ready(model)
            self._caller.prepare_timed(call.inputs.memories, poison=None, run_ahead=True)
            times = self._caller.call(run, outline, into).times
            return times, (time.perf_counter() - started) * 1e3 - (times.whole_ms if times else 0)

    def repeat(self, reference: Reference, call: Call, baseline: BaselineKind, expected_ms: float) -> Repeated:
        model = self.compiled(reference, call) if baseline == "compile" else reference.model
        with reference.workload.blamed("while it was timed"):
            return repeat(self._caller, lambda: reference.on_copies(call).ready(model), [], expected_ms, run_ahead=True)

    def compiled(self, reference: Reference, call: Call) -> Model:
        """It has made this very call, so it compiles nothing on the clock."""
        import torch._dynamo
        import torch._inductor.config

        if reference not in self._compiled:
            if self._compilations % _MOST_COMPILED == 0:
                torch.compiler.reset()
                self._compiled.clear()
            self._compilations += 1
            # Past its own limit PyTorch would quietly run it uncompiled, and all plain functions share one `forward`.
            torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = (
                16 * _MOST_COMPILED
            )
            torch._inductor.config.compile_threads = 1
            self._compiled[reference] = torch.compile(reference.model, dynamic=False)
        try:
            with reference.afresh(reference.model):
                reference.on_copies(call).make(self._compiled[reference])
        except torch._dynamo.exc.TorchDynamoException as error:
            raise UnsupportedError(
                f"torch.compile fails on the reference ({summarise(error, 200)}). Use the eager baseline"
            ) from None
        return self._compiled[reference]

    def arithmetic_ms(self, reference: Reference, case: PyTorchCase, tf32: bool) -> float:
        """In the narrowest type that a kernel may multiply in. 0 where it has no products, or that can't be told."""
        with contextlib.suppress(torch.OutOfMemoryError):
            if reference not in self._operations:
                self._operations[reference] = count_operations(reference, case.call)
            if self._operations[reference]:
                precision = precision_of([*case.call.inputs.tensors.values(), *reference.weights], case.pytorch)
                dtype = precision.working or (torch.float32 if precision.in_float32 else torch.float64)
                return self._operations[reference] / _peak_per_ms(reference.device, dtype, tf32)
        return 0.0


def count_operations(reference: Reference, call: Call) -> int:
    """The multiplications and additions of its matrix products, convolutions and attention."""
    from torch.utils.flop_counter import flop_registry

    class Counting(EagerDispatchMode):
        operations = 0

        def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = func(*args, **kwargs or {})
            if count := flop_registry.get(func.overloadpacket):
                with contextlib.suppress(Exception):  # a form that PyTorch's formulas don't know costs no verdict
                    self.operations += count(*args, **kwargs or {}, out_val=result)
            return result

    if reference.behaviour and reference.behaviour.operators.isdisjoint(flop_registry):
        return 0  # with no further run, which may take seconds
    reference.run(call, counting := Counting())
    return counting.operations


@functools.cache
def _peak_per_ms(device: torch.device, dtype: torch.dtype, tf32: bool) -> float:
    side, matmul = 16384 // dtype.itemsize, torch.backends.cuda.matmul
    square, times = torch.ones(side, side, dtype=dtype, device=device), []
    was_allowed, matmul.allow_tf32 = matmul.allow_tf32, tf32
    try:
        for _ in range(4):
            start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            start.record()
            torch.mm(square, square)
            stop.record()
            stop.synchronize()
            times.append(float(start.elapsed_time(stop)))
    finally:
        matmul.allow_tf32 = was_allowed
    return 2 * side**3 / min(times)
