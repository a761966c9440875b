"""The judge's process. It holds the seeds and the answers, and sees only the bytes that a solution leaves."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
import torch

from kernelgauge.base.causes import Cause
from kernelgauge.base.errors import OutOfMemoryError
from kernelgauge.build.artifacts import Target
from kernelgauge.checking.messages import Explanation, JudgeCalls, Judgement, Layout, Repeated, Staged, Weights
from kernelgauge.checking.result import BaselineKind, InputRecord
from kernelgauge.checking.workers.answers import Answers
from kernelgauge.checking.workers.caller import Caller
from kernelgauge.checking.workers.exchange import Exchange, Outline, lay_out
from kernelgauge.checking.workers.reference_clock import ReferenceClock
from kernelgauge.checking.workers.reproducing import write_script
from kernelgauge.devices.choice import DeviceKind
from kernelgauge.devices.cuda import set_precision
from kernelgauge.devices.facts import Observation
from kernelgauge.oracle.case import Case, PyTorchCase
from kernelgauge.oracle.chance import SampledCase, is_another_draw, is_left_to_chance
from kernelgauge.oracle.facts import Bound, Comparison, Legality
from kernelgauge.oracle.reference import InvalidInput, Reference
from kernelgauge.oracle.rounded import rounded_runs
from kernelgauge.oracle.service import OracleService
from kernelgauge.process.wire import Descriptor
from kernelgauge.task.call import Call
from kernelgauge.task.code import Solution
from kernelgauge.task.recipe import WORKLOAD, Recipe, Sizes, resized
from kernelgauge.task.task import Task
from kernelgauge.task.tensors import same_bits
from kernelgauge.task.weights import lacks_weights_of
from kernelgauge.task.workload import weights_seed
from kernelgauge.trials.explain import explain
from kernelgauge.trials.judging import first_wrong
from kernelgauge.trials.measuring import measure
from kernelgauge.trials.protocols import NATIVE
from kernelgauge.trials.trial import Baseline, Cell

# Working out an answer takes up to four times the memory of its inputs and outputs.
_CROWDED_SHARE = 1 / 6
_WORKSPACE_BYTES, _SPARE_BYTES = 2**34, 2**31
_ANSWERS_SHARE, _EMULATED_ANSWERS_BYTES = 1 / 3, 2**29  # kept for other solutions, while some are waiting


class Judge(OracleService, JudgeCalls):
    def __init__(self, kind: DeviceKind) -> None:
        super().__init__(kind)
        self._reference: Reference | None = None
        self._reference_key = b""
        self._case: Case | SampledCase | None = None
        self._exchange: Exchange | None = None
        self._usual_bounds: list[Bound] = []
        self._first_sizes: Sizes | None = None  # of this solution's trials
        self._right_under = b""  # the last reference that this solution was seen to match
        self._freed = False
        self._last_look = 0, 0  # the bytes that this process held, and those that were wanted

    @functools.cached_property
    def _caller(self) -> Caller:
        (caller := Caller(self._device)).measure_bandwidth()
        return caller

    @functools.cached_property
    def _clock(self) -> ReferenceClock:
        return ReferenceClock(self._caller)

    @functools.cached_property
    def _answers(self) -> Answers:
        on_a_gpu = self._device.can.has_own_memory
        return Answers(int(self._device.memory_bytes * _ANSWERS_SHARE) if on_a_gpu else _EMULATED_ANSWERS_BYTES)

    def start(self) -> tuple[str, Target]:
        with self._memory_blamed():
            assert self._kernels and self._caller
            return self._device.name, self._device.target

    def begin(self, group: int, has_company: bool) -> None:
        """The next solution is one of those that share a task and a seed."""
        self._answers.begin(group, has_company)

    def prepare(
        self, task: Task, recipe: Recipe, legality: Legality, timed: BaselineKind | None, sampled: bool
    ) -> Staged | str:
        """Work out the answer and its bound. Returns the reason instead, if the input is not valid."""
        self._case, self._legality = None, legality
        set_precision(legality.tf32, legality.tf32_convolutions)
        with self._memory_blamed(task):
            key_before, reference = self._reference_key, self._reference_for(task, recipe)
            is_new = self._reference_key != key_before
            try:
                case = SampledCase(reference, recipe, self._kernels) if sampled else self._case_for(recipe, legality)
            except InvalidInput as refusal:
                return str(refusal)
            if not sampled and recipe.has_own_values and is_left_to_chance(reference, case):
                return "its answer is left to chance"
            call, outline = case.call, Outline(case.call, case.parts, case.gaps)
            outlines = [*(Outline(Call(each, []), [], []) for each in call.earlier), outline]
            constants = [(each.name, each.value, each.count) for each in reference.constant_parameters]
            staged = Staged(
                lay_out(call.inputs.memories, case.pytorch),
                Weights(recipe.sizes, weights_seed(recipe) if recipe.other_weights else None, constants),
                [each.packed(reference.workload) for each in outlines],
                reference.carries_state,
                [part.name for part in case.parts if part.kind == "gradient"],
                sampled or any(bound.sharp for bound in case.bounds),
                _moved_bytes(case),
                self._caller.bytes_per_ms,
            )
            staged.remark = call.inputs.remark
            staged.repeats = case.calls if isinstance(case, SampledCase) else 1
            if self._device.can.has_own_memory and not sampled:
                staged.crowded = staged.layout.size_bytes > _CROWDED_SHARE * self._device.memory_bytes
            if timed:
                staged.reference, staged.overhead_ms = self._answers.timed(
                    [recipe, legality, timed], lambda: self._clock.time(reference, outline, case.pytorch, timed)
                )
                tf32 = legality.tf32 or legality.tf32_convolutions
                staged.arithmetic_ms = self._clock.arithmetic_ms(reference, case, tf32)
            self._case = case
            if is_new:  # the runner is about to make its own model, and perhaps a copy of the reference's
                self._leave_room(4 * sum(each.nbytes for each in reference.weights) + _SPARE_BYTES)
            return staged

    def work_out(self, task: Task, recipe: Recipe, legality: Legality) -> bool:
        """An answer that `prepare` will want. False once there is no room for more."""
        set_precision(legality.tf32, legality.tf32_convolutions)
        with self._memory_blamed(task), contextlib.suppress(InvalidInput):
            self._reference_for(task, recipe)
            return self._answers.has_room_for(self._case_for(recipe, legality))
        return True

    def share(self, layout: Layout) -> Descriptor:
        """New memory for each solution, so that none can read what another left."""
        self._exchange, self._last_look = None, (0, 0)
        self._leave_room(2 * layout.size_bytes + _WORKSPACE_BYTES)
        with self._memory_blamed():
            descriptor, memory = self._device.create_shared(layout.size_bytes)
        self._exchange = Exchange(memory, layout)
        return Descriptor(descriptor)

    def vacate(self) -> None:
        """Give up all the memory that judging this call doesn't need."""
        assert self._exchange
        self._answers.keep_only([])
        if isinstance(self._case, Case):
            self._case.forget_pytorch(self._exchange.results)
        torch.cuda.empty_cache()
        self._freed = True

    def stage(self, turn: int, timed: bool) -> None:
        """The inputs of one of the trial's calls. A timed one uses the memory that the one before it used."""
        assert self._case and self._exchange
        self._exchange.stage([*self._case.call.earlier, self._case.call.inputs][turn].memories)
        self._leave_room(_SPARE_BYTES if timed else 2 * self._exchange.layout.size_bytes + _WORKSPACE_BYTES)
        if timed and self._freed:
            self._caller.wait_for_bandwidth()
        self._freed = False

    def wait_for_a_turn(self) -> None:
        """It takes no time, unless others are using the machine."""
        if self._device.can.has_own_memory:
            torch.cuda._sleep(0)
            torch.cuda.synchronize()

    def judge(self, label: str, seen: Observation, weight_marks: dict[str, float], natively: bool) -> Judgement:
        case, exchange = self._case, self._exchange
        assert case and exchange and self._reference
        with self._memory_blamed(self._reference.workload.task):
            seen.stray_writes |= not exchange.bands_intact()
            if isinstance(case, SampledCase):
                return _sampled(case, exchange, label, seen)
            first = self._first_sizes = case.recipe.sizes if self._first_sizes is None else self._first_sizes
            cell = measure(case, exchange.results, exchange.memories, seen)
            pairs = list(zip(cell.bounds or case.bounds, cell.comparisons, strict=True))
            nearness = [each.error_ulp / max(1, bound.error_ulp) for bound, each in pairs]
            wrong = first_wrong(cell, case.bounds)
            bound, comparison = pairs[nearness.index(max(nearness)) if wrong is None else wrong]
            record = InputRecord(label, comparison.error_ulp, bound.error_ulp, bound.sharp)
            told = [each.error_ulp <= bound.telling_ulp if bound.telling_ulp else None for bound, each in pairs]
            judgement = Judgement(
                cell, case.bounds, record, False not in told if told.count(None) < len(told) else None
            )
            for part, (each, _), is_told in zip(case.parts, pairs, told, strict=True):
                judgement.told_gradients += [part.name] * (part.kind == "gradient" and bool(each.sharp or is_told))
            if wrong is None:
                self._right_under = self._reference_key if bound.sharp else self._right_under
            else:  # a solution may hold the right weights in another form
                was_right = self._right_under == self._reference_key
                other_weights = not was_right and lacks_weights_of(self._reference.model, weight_marks)
                hints = {"other_weights": other_weights, "ragged": _is_ragged(case.recipe, first)}
                rounded = rounded_runs(self._reference, case, wrong)
                judgement.explanation = _explained(case, wrong, exchange.results[wrong], pairs[wrong], rounded, **hints)
            # Where our bound says nothing, a wrong answer must not earn the workload's time.
            is_unbounded = (
                case.recipe.has_own_values and bool(self._reference.workload.task.workloads) and case.is_unbounded
            )
            if natively or is_unbounded:
                judgement.native_complaint = _native_complaint(
                    self._reference.workload.task, case, exchange.results, cell
                )
            if is_unbounded and judgement.native_complaint and not judgement.explanation:
                words = (
                    f"rounding decides the answer, so its benchmark's own check was used: {judgement.native_complaint}"
                )
                judgement.explanation = Explanation("wrong_value", words)
            return judgement

    def repeat(self, baseline: BaselineKind, expected_ms: float) -> Repeated:
        """The reference's steady time, on the trial that was prepared last."""
        reference, case = self._reference, self._case
        assert reference and case
        with self._memory_blamed(reference.workload.task):
            return self._answers.timed(
                [case.recipe, self._legality, baseline, "repeated"],
                lambda: self._clock.repeat(reference, case.call, baseline, expected_ms),
            )

    def draws_otherwise(self) -> bool:
        """Whether the reference is random, and the last call can't be held to the numbers that PyTorch drew."""
        reference, case = self._reference, self._case
        if not (reference and reference.is_random):
            return False
        return not (case and self._exchange) or is_another_draw(reference, case, self._exchange.results)

    def write_script(self, path: str, solution: Solution, reason: str, tf32: bool) -> str | None:
        """For the trial that was prepared last. Returns why not, if it can't."""
        if not (self._reference and isinstance(self._case, Case)):
            return "a random answer has no single input that shows it wrong"
        return write_script(Path(path), self._reference, self._case, solution, reason, tf32)

    def release(self, waiting: list[int]) -> None:
        """`waiting` are the groups whose answers are still wanted."""
        self._answers.keep_only(waiting)
        self._case = self._exchange = self._first_sizes = None
        self._right_under = b""
        self._usual_bounds = []  # or a seed would not replay a verdict
        if (
            self._reference and self._reference.workload.task.reference
        ):  # what it imports may be edited by the next time
            self._reference = None
        if not self._answers.size_bytes:
            self._return_memory()

    def _leave_room(self, wanted_bytes: int) -> None:
        """The runner needs memory for its outputs and workspace, and this process's cache may be holding it."""
        if self._device.can.has_own_memory:
            torch.cuda.synchronize()
            # The driver answers slowly while other processes open the GPU, so it is asked only if something changed.
            held_bytes = torch.cuda.memory_stats_as_nested_dict()["reserved_bytes"]["all"]["current"]
            last_look, self._last_look = self._last_look, (held_bytes, wanted_bytes)
            if last_look != self._last_look and torch.cuda.mem_get_info()[0] < wanted_bytes:
                if self._answers.size_bytes > 2 * _SPARE_BYTES:  # fewer would free little, and may have taken minutes
                    self._answers.keep_only([])
                torch.cuda.empty_cache()
                self._freed = True

    def _reference_for(self, task: Task, recipe: Recipe) -> Reference:
        key = msgspec.json.encode([task, recipe.sizes, recipe.other_weights, weights_seed(recipe)])
        if self._reference_key != key:
            self._reference, self._usual_bounds = None, []  # the device may not hold two
        self._reference = self._answers.reference(
            key, lambda: self._reference or Reference(task, recipe, self._device.torch_device)
        )
        self._reference_key = key
        return self._reference

    def _case_for(self, recipe: Recipe, legality: Legality) -> Case:
        """Most trials are on the task's own values, for their times, and borrow the bounds of the first."""
        assert self._reference
        usual = self._usual_bounds if recipe.has_own_values else []
        case = self._answers.case(self._reference, recipe, self._kernels, legality, usual)
        if recipe.has_own_values and not recipe.altered_draws:
            self._usual_bounds = case.bounds
        return case

    @contextlib.contextmanager
    def _memory_blamed(self, task: Task | None = None) -> Iterator[None]:
        try:
            with super()._memory_blamed(task):
                yield
        except OutOfMemoryError:  # so that the second try has more
            if task:
                self._answers.keep_only([])
            raise


def _sampled(case: SampledCase, exchange: Exchange, label: str, seen: Observation) -> Judgement:
    case.note(exchange.results)
    cell = Cell(seen, changed=case.call.inputs.changed_in(exchange.memories, case.call.writable))
    judgement = Judgement(cell, [], InputRecord(f"{label}, by distribution", 0, 0, True))
    if found := case.complaint():
        part, words = found
        where = f"in {part.describe()}, " * (len(case.parts) > 1)
        judgement.explanation = Explanation(
            "wrong_distribution", where + words, None if part.kind == "returned" else part.name
        )
    return judgement


def _native_complaint(task: Task, case: Case, results: list[torch.Tensor], cell: Cell) -> str | None:
    compare = NATIVE.for_task(task).compare
    if compare.form == "native":
        return case.native_complaint(results)
    rejects = compare.rejects(cell, Baseline())
    return None if rejects is None else "its error is past that check's tolerance" * rejects


def _moved_bytes(case: PyTorchCase) -> tuple[int, int]:
    """An argument that is updated counts for nothing, since a call may touch little of it."""
    call = case.call
    unread = {each.name for each in call.arguments if each.written or not each.read}
    read = sum(each.nbytes for name, each in call.inputs.tensors.items() if name not in unread)
    if call.written or call.rebound:  # what it returns may be one of those
        return read, sum(
            call.inputs.tensors[each.name].nbytes for each in call.arguments if each.written and not each.read
        )
    return read, sum(each.nbytes for each in case.pytorch)


def _is_ragged(recipe: Recipe, first: Sizes) -> bool:
    """Whether odd sizes are all that sets it apart from the trials that came first."""
    is_plain = msgspec.structs.replace(recipe, distribution="native").has_own_values
    is_odd = any(value % 2 and value != first.get(name) for name, value in resized(recipe.sizes).items())
    return is_plain and is_odd and recipe.sizes.get(WORKLOAD) == first.get(WORKLOAD)


def _explained(
    case: Case,
    index: int,
    result: torch.Tensor,
    found: tuple[Bound, Comparison],
    rounded: Iterable[tuple[str, torch.Tensor]],
    **hints: bool,
) -> Explanation:
    part, hidden = case.parts[index], case.without_specials(index, result)
    words, cause = explain(
        hidden, case.expected[index], case.rms[index], found[0], found[1], rounded_runs=rounded, **hints
    )
    if cause != "unwritten" and (missed := case.missed_special(index, result)):
        words, cause = missed, "wrong_value"
    if part.kind == "updated" and part.name in case.call.inputs.tensors:
        before = case.call.inputs.tensors[part.name]
        if cause == "unwritten" or (before.shape == result.shape and same_bits(before, result)):
            words += ". The problem writes that argument in place, and this call did not"
    if cause == "wrong_value":
        after_earlier: Cause = "wrong_after_earlier_calls" if case.call.earlier else cause
        causes: dict[str, Cause] = {"updated": "wrong_update", "gradient": "wrong_gradient"}
        cause = causes.get(part.kind, after_earlier)
    named = f"in {part.describe()}, {words}" if len(case.parts) > 1 or part.kind != "returned" else words
    return Explanation(cause, named, None if part.kind == "returned" else part.name)
