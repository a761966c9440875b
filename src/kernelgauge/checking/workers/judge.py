"""The judge's process. It holds the seeds and the answers, and sees only the bytes that a solution returns."""

import functools
import time

import msgspec
import torch
from torch.utils._pytree import tree_leaves

from kernelgauge.base.errors import InputError
from kernelgauge.checking.messages import Judgement, Layout, Staged, Weights
from kernelgauge.checking.result import InputRecord
from kernelgauge.checking.workers.caller import Caller
from kernelgauge.checking.workers.exchange import Exchange, lay_out
from kernelgauge.devices.choice import DeviceKind
from kernelgauge.devices.cuda import set_precision
from kernelgauge.oracle.case import Case, InvalidInput, make_case
from kernelgauge.oracle.facts import Legality
from kernelgauge.oracle.reference import Reference
from kernelgauge.oracle.service import OracleService
from kernelgauge.process.wire import Descriptor
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.task import Task
from kernelgauge.task.weights import lacks_weights_of
from kernelgauge.task.workload import weights_seed
from kernelgauge.trials.explain import explain

# Working out an answer takes up to four times the memory of its inputs and outputs.
_CROWDED_SHARE = 1 / 6
_WORKSPACE_BYTES, _SPARE_BYTES = 2**34, 2**31


class Judge(OracleService):
    def __init__(self, kind: DeviceKind) -> None:
        super().__init__(kind)
        self._reference: Reference | None = None
        self._reference_key = b""
        self._case: Case | None = None
        self._exchange: Exchange | None = None
        self._freed = False

    @functools.cached_property
    def _caller(self) -> Caller:
        return Caller(self._device)

    def start(self) -> tuple[str, float]:
        """The device's name, and its copy bandwidth in bytes a millisecond."""
        assert self._kernels
        return self._device.name, self._caller.bytes_per_ms

    def prepare(self, task: Task, recipe: Recipe, legality: Legality, timed: bool) -> Staged | str:
        """Work out the answer and its bound. Returns the reason instead, if the input is not valid."""
        self._case = None
        set_precision(legality.tf32)
        with self._memory_blamed(task):
            reference = self._reference_for(task, recipe)
            try:
                case = make_case(reference, recipe, self._kernels, legality)
                sharp = any(bound.sharp for bound in case.bounds)
            except InvalidInput as refusal:
                return str(refusal)
            plain = [None if isinstance(each, torch.Tensor) else each for each in case.inputs]
            if not all(isinstance(each, (int, float, str, type(None))) for each in tree_leaves(plain)):
                raise InputError(f"The problem {task.name}'s get_inputs() must return tensors and plain values.")
            integer = not all(each.is_floating_point() for each in case.pytorch)
            staged = Staged(lay_out(case.inputs, case.pytorch), plain, sharp, integer)
            if self._device.can.has_own_memory:
                staged.crowded = staged.layout.size_bytes > _CROWDED_SHARE * torch.cuda.mem_get_info()[1]
                if timed:
                    staged.reference_ms, staged.overhead_ms = self._time(reference, case)
            self._case = case
            return staged

    def weights(self) -> Weights:
        assert self._case and self._reference
        recipe, constants = self._case.recipe, self._reference.constant_parameters
        seed = weights_seed(recipe) if recipe.other_weights else None
        return Weights(recipe.sizes, seed, [(each.name, each.value, each.count) for each in constants])

    def share(self, layout: Layout) -> Descriptor:
        """New memory for each solution, so that none can read what another left."""
        self._exchange = None
        self._leave_room(2 * layout.size_bytes + _WORKSPACE_BYTES)
        descriptor, memory = self._device.create_shared(layout.size_bytes)
        self._exchange = Exchange(memory, layout)
        return Descriptor(descriptor)

    def vacate(self) -> None:
        """Give up all the memory that judging this call doesn't need."""
        assert self._case and self._exchange
        self._case.forget_pytorch(self._exchange.outputs)
        torch.cuda.empty_cache()
        self._freed = True

    def stage(self, timed: bool) -> None:
        """A timed call uses the memory that the one before it used. Any other takes more."""
        assert self._case and self._exchange
        self._exchange.stage(self._case.inputs)
        self._leave_room(_SPARE_BYTES if timed else 2 * self._exchange.layout.size_bytes + _WORKSPACE_BYTES)
        if timed and self._freed:
            self._caller.wait_for_bandwidth()
        self._freed = False

    def judge(self, label: str, weight_marks: dict[str, float]) -> Judgement:
        case, exchange = self._case, self._exchange
        assert case and exchange and self._reference
        with self._memory_blamed(self._reference.workload.task):
            comparisons = case.compare(exchange.outputs)
            pairs = list(zip(case.bounds_for(comparisons), comparisons, strict=True))
            admitted = [bound.admits(each) for bound, each in pairs]
            nearest = [each.error_ulp / max(1, bound.error_ulp) for bound, each in pairs]
            index = admitted.index(False) if False in admitted else nearest.index(max(nearest))
            bound, comparison = pairs[index]
            changed = not self._reference.changes_inputs and not exchange.holds(case.inputs)
            record = InputRecord(label, comparison.error_ulp, bound.error_ulp, bound.sharp)
            told = [each.error_ulp <= bound.telling_ulp for bound, each in pairs if bound.telling_ulp]
            judgement = Judgement(record, changed, not exchange.bands_intact(), all(told) if told else None)
            if not admitted[index]:
                other_weights = lacks_weights_of(self._reference.model, weight_marks)
                output, exact = exchange.outputs[index], case.exact[index]
                fault, judgement.unwritten = explain(
                    output, exact, case.rms[index], bound, comparison, other_weights=other_weights
                )
                judgement.fault = f"in output {index}, {fault}" if len(admitted) > 1 else fault
            return judgement

    def release(self) -> None:
        self._case = self._exchange = None
        self._return_memory()

    def _leave_room(self, wanted_bytes: int) -> None:
        """The runner needs memory for its outputs and workspace, and this process's cache may be holding it."""
        if self._device.can.has_own_memory:
            torch.cuda.synchronize()
            if torch.cuda.mem_get_info()[0] < wanted_bytes:
                torch.cuda.empty_cache()
                self._freed = True

    def _reference_for(self, task: Task, recipe: Recipe) -> Reference:
        key = msgspec.json.encode([task, recipe.sizes, recipe.other_weights, weights_seed(recipe)])
        if self._reference is None or self._reference_key != key:
            self._reference = None  # the device may not hold two
            self._reference, self._reference_key = Reference(task, recipe, self._device.torch_device), key
        return self._reference

    def _time(self, reference: Reference, case: Case) -> tuple[float | None, float]:
        """The reference's time, on the solution's call path, and what else that path costs."""
        inputs = [
            each.clone() if reference.changes_inputs and isinstance(each, torch.Tensor) else each
            for each in case.inputs
        ]
        started = time.perf_counter()
        with torch.no_grad():
            self._caller.prepare_timed(inputs, poison=None, run_ahead=True)
            time_ms = self._caller.call(lambda: reference.model(*inputs), case.pytorch).time_ms
        return time_ms, (time.perf_counter() - started) * 1e3 - (time_ms or 0)
