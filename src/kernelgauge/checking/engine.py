"""Warm processes that check one solution after another."""

import contextlib
import functools
import math
import random
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from kernelgauge.base.errors import KernelgaugeError, TooSlowError, UnsupportedError
from kernelgauge.base.files import MAX_SOURCE_BYTES, unfenced
from kernelgauge.build import runtime, toolchain
from kernelgauge.build.artifacts import EMULATOR, Built, Extension, Target
from kernelgauge.checking import confirming, sanitizer
from kernelgauge.checking.attempt import Attempt, settle, untried
from kernelgauge.checking.calls import Calls
from kernelgauge.checking.further import Further
from kernelgauge.checking.judges import TIMEOUT_S, Judges
from kernelgauge.checking.messages import BuilderCalls
from kernelgauge.checking.rejection import Rejection
from kernelgauge.checking.result import Result, Terms, fresh_seed, no_answer
from kernelgauge.checking.sandbox import BUILDER, RUNNER, Sandbox, Sandboxes
from kernelgauge.checking.shrinking import may_be_tied, split_tilings, tied
from kernelgauge.checking.triton_ahead import compiled_ahead
from kernelgauge.checking.wavefronts import Width
from kernelgauge.devices.capabilities import Capabilities
from kernelgauge.devices.choice import CAPABILITIES, DeviceKind
from kernelgauge.formats.readers.kernelbench import check_pair
from kernelgauge.process.confinement import Access
from kernelgauge.process.fork_server import Spawn
from kernelgauge.process.interfaces import speaking
from kernelgauge.process.machine import gpu_turn, machine_memory_bytes, memory_share_bytes
from kernelgauge.process.worker import ForkServer, blamed_for_losses
from kernelgauge.task.code import Solution, as_solution
from kernelgauge.task.recipe import SHRINK_LEVELS, Shapes, Sizes
from kernelgauge.task.task import Task
from kernelgauge.trials.plan import CheckPlan, places_on

_JUDGE, _TRITON = "kernelgauge.checking.workers.judge", "kernelgauge.languages.triton.preload"
_PROBLEMS_REMEMBERED = 512
_MOST_PARAMETERS_AHEAD = 2**27  # each solution that waits for the GPU holds them there


T = TypeVar("T")


class _Loaded(NamedTuple):
    """A solution in its process."""

    calls: Calls
    attempt: Attempt
    sandbox: Sandbox
    terms: Terms
    group: int
    sizes: Sizes  # what stands in for the stated ones
    shapes: Callable[[bool], Shapes]  # told whether the other shapes are wanted, which take long to find


class Engine:
    """Safe to share between threads. Builds overlap; on a GPU, one solution at a time is called."""

    def __init__(
        self,
        kind: DeviceKind,
        jobs: int,
        gpu: int = 0,
        emulated_lanes: int = EMULATOR.lanes,
        served: Access | None = None,
    ) -> None:
        toolchain.fingerprint()  # says what is missing before anything starts
        self.can = can = CAPABILITIES[kind]
        self.emulated = not can.runs_machine_code
        # Two that timed at once would both be wrong, and a trainer has many processes.
        turn = functools.partial(gpu_turn, gpu) if can.times else contextlib.nullcontext
        self._emulated_lanes = emulated_lanes
        memory_bytes = machine_memory_bytes() // 2 if can.has_own_memory else memory_share_bytes(jobs)
        triton = [_TRITON] * (can.times and jobs > 1)  # for one check, it would only start later
        self._server = ForkServer(_JUDGE, BUILDER, RUNNER, *triton, gpu=gpu, confines=True)
        self.sandboxes = sandboxes = Sandboxes(self._server, kind, memory_bytes, jobs, served)
        judge = Spawn(f"{_JUDGE}:Judge", [kind], None if can.has_own_memory else memory_bytes)
        self._judges = Judges(sandboxes.judges(judge, 1 if can.times else jobs), turn)
        self._sizers = sandboxes.sizers()
        self._background = ThreadPoolExecutor(jobs)
        self._shapes = functools.lru_cache(_PROBLEMS_REMEMBERED)(self._find_shapes)
        self._beside: Engine | None = None  # an emulator, for what is not safe on a GPU; started when first needed
        self._jobs, self._emulator_lock = jobs, threading.Lock()
        try:
            runtime.prepare(EMULATOR if kind == "cpu" else Target(kind))  # while the server imports torch
            sandboxes.start()
            self.device, self._target = self._judges.start()
        except BaseException:
            self.close()
            raise

    @property
    def stopped(self) -> bool:
        """The process that starts its workers is gone, so it can check no more."""
        return self._server.stopped

    def close(self) -> None:
        if self._beside:
            self._beside.close()
        self._judges.close()
        self._sizers.close()
        self._server.close()
        self._background.shutdown()
        self.sandboxes.close()

    def check(self, task: Task, given: str | Solution, terms: Terms, seed: int | None = None) -> Result:
        """Raises InputError for a broken problem, or a function that was named wrongly. All else is a verdict."""
        solution = as_solution(given)
        check_pair(task, solution.source)
        if terms.suite:
            terms.suite.require(task, terms.contract)
        result = no_answer(self, "", fresh_seed() if seed is None else seed)
        solution = replace(solution, source=unfenced(solution.source))
        with self._judges.groups.joined(task, result.seed):
            return settle(task, solution, result, lambda: self._judge(task, solution, terms, result))

    def _judge(self, task: Task, solution: Solution, terms: Terms, result: Result) -> None:
        if terms.sanitize:
            sanitizer.require_usable(self.can)
        aside = functools.partial(self._on_the_emulator, task, solution, terms, result)
        if not self.can.contains_faults and self._shapes(task, 0, _needs_others(terms)).vast:
            aside(lambda _, loaded: loaded.calls.refuse_strays(loaded.shapes(False).vast))
        further = self._where_it_fits(
            task, solution, terms, result, functools.partial(self._attempt, task, solution, result)
        )

        def go_on(can: Capabilities, loaded: _Loaded) -> None:
            further.demand(loaded.calls, can, loaded.shapes(False), loaded.sizes)
            further.seek_cautions(loaded.calls, can, loaded.shapes, loaded.sizes)

        pending = None
        while further.pending not in (0, pending):
            pending = further.pending
            aside(go_on)
        if terms.min_own_share and (emptied := confirming.without_kernels(solution, terms, self.can)):
            self._refuse_idle_kernels(task, emptied, terms, result)
        further.conclude()

    def _refuse_idle_kernels(self, task: Task, emptied: Solution, terms: Terms, result: Result) -> None:
        """The share is the runner's word. That the answer needs those kernels at all, the judge can see."""

        def is_right(loaded: _Loaded) -> bool:
            with self._judged(loaded):
                shapes = loaded.shapes(False)
                return confirming.is_right_anyway(loaded.calls, task, self.can, shapes, loaded.sizes, result.seed)

        is_idle, apart = False, no_answer(self, "", result.seed)
        with contextlib.suppress(Rejection, KernelgaugeError):
            is_idle = self._where_it_fits(task, emptied, replace(terms, script=""), apart, is_right)
        if is_idle:
            result.own_share = 0.0
            raise Rejection(
                "not_own_kernels", "It is as right with its kernels emptied, so none of them makes its answer."
            )

    def _on_the_emulator(
        self,
        task: Task,
        solution: Solution,
        terms: Terms,
        result: Result,
        work: Callable[[Capabilities, _Loaded], None],
    ) -> None:
        """In a new process. Only `work` can reject it, and only if it is right there on the task's own values."""
        rejections, apart = list[Rejection](), no_answer(self, "", result.seed)

        def after_a_control(loaded: _Loaded) -> None:
            calls, can = loaded.calls, engine.can
            plan = CheckPlan(
                places_on(can, task, loaded.shapes(False), loaded.sizes), "fixed", 0, random.Random(result.seed)
            )
            calls.can_shrink, calls.script, calls.aside = lambda: False, "", ", emulated" * (engine is not self)
            with engine._judged(loaded):
                if isinstance(calls.make(plan.own_values(), "guarded"), str):
                    return
                try:
                    calls.script = terms.script
                    work(can, loaded)
                except Rejection as rejection:
                    rejections.append(rejection)

        with contextlib.suppress(Rejection, KernelgaugeError):
            engine = self._emulator()
            engine._where_it_fits(
                task, solution, replace(terms, contract="fixed", sanitize=False), apart, after_a_control
            )
        for rejection in rejections:
            if rejection.cause not in ("timeout", "killed"):  # the emulator is far slower, and has less memory
                raise rejection

    def _emulator(self) -> "Engine":
        with self._emulator_lock:
            if not self.can.contains_faults and (not self._beside or self._beside.stopped):
                self._beside = Engine("cpu", self._jobs, served=self.sandboxes.served)
            return self._beside or self

    def _where_it_fits(
        self, task: Task, solution: Solution, terms: Terms, result: Result, work: Callable[[_Loaded], T]
    ) -> T:
        for level in SHRINK_LEVELS[:-1]:
            with contextlib.suppress(TooSlowError):
                return self._at_level(task, solution, terms, result, work, level)
        return self._at_level(task, solution, terms, result, work, SHRINK_LEVELS[-1])

    def _at_level(
        self, task: Task, solution: Solution, terms: Terms, result: Result, work: Callable[[_Loaded], T], level: int
    ) -> T:
        def shapes_with(others: bool) -> Shapes:
            return self._shapes(task, level, others or _needs_others(terms))

        shapes = shapes_with(False)
        if len(solution.source.encode(errors="replace")) > MAX_SOURCE_BYTES:
            raise Rejection("too_large", f"It is over the limit of {MAX_SOURCE_BYTES // 2**20} MiB of source.")
        candidates = [{}] if self.can.runs_stated_sizes else shapes.stand_ins
        if not candidates:
            raise UnsupportedError("the problem is too large for the emulator, and can't be shrunk. Use a GPU")
        doubt: UnsupportedError | None = None
        pending = list(candidates)
        while pending:
            sizes = pending.pop(0)
            result.shrunk_to, result.inputs, result.workloads = sizes, [], untried(task)
            with self.sandboxes.take(task, solution, terms.access) as sandbox:
                result.warnings, width = sandbox.warnings, Width(result)
                runner = sandbox.caller(
                    functools.partial(self._build, width, terms.access),
                    lambda: confirming.may_meet_a_lack(task, solution, self.can),
                )
                calls = Calls(task, terms, result, self.can, runner)
                calls.pausing = functools.partial(self.sandboxes.pausing, sandbox)
                if not self.can.runs_stated_sizes and shapes.traced and not doubt:
                    calls.can_shrink = functools.partial(self._has_smaller, task, sizes, level)
                group = self._judges.groups.number_of(task, result.seed)
                attempt = Attempt(task, solution, terms, result, calls, self.can)
                trials = functools.partial(attempt.first_trials, shapes, sizes)
                try:
                    with self._judges.answering_ahead(group, task, calls.legality, trials):
                        compiled = compiled_ahead(self.sandboxes, task, solution, terms, self._target)
                        calls.load(solution, sizes, sandbox.give(compiled) if compiled else None)
                        if self.can.times and shapes.parameters <= _MOST_PARAMETERS_AHEAD:
                            calls.construct_ahead(must_wait=bool(self._judges.groups.waiting_besides(group)))
                    return work(_Loaded(calls, attempt, sandbox, terms, group, sizes, shapes_with))
                except TooSlowError:
                    if not doubt:
                        raise
                except Rejection as rejection:
                    width.excuse(rejection)
                    if not (sizes and calls.count <= 1 and rejection.verdict in ("wrong", "crash")):
                        raise
                    # The general contract allows no tie to whole tiles.
                    may_grow = sizes == candidates[0] and terms.contract != "general"
                    if may_be_tied(task, solution, sizes, shapes.lost_lengths, rejection):
                        doubt = tied(rejection, sizes)
                    elif may_grow and (whole := self._in_whole_tiles(task, solution.text, sizes)):
                        pending = whole + pending
                    else:
                        raise
            terms = replace(terms, timeout_s=max(1.0, calls.seconds_left))
        assert doubt
        raise doubt

    def _attempt(self, task: Task, solution: Solution, result: Result, loaded: _Loaded) -> Further:
        calls, attempt, sandbox, terms, _, sizes, shapes = loaded
        with self._judged(loaded):
            further = attempt.run(shapes(False), sizes)
            seconds_left = calls.seconds_left
            further.seek_cautions(calls, self.can, shapes, sizes)
            if terms.sanitize:
                calls.judge.release([])
                job = sanitizer.Job(task, solution, next(iter(shapes(True).reduced), {}))
                result.gates.append(sanitizer.sanitize(sandbox, job, seconds_left))
        return further

    @contextlib.contextmanager
    def _judged(self, loaded: _Loaded) -> Iterator[None]:
        with self._judges.judging(loaded.group, loaded.sandbox) as loaded.calls.judge:
            yield

    def _has_smaller(self, task: Task, sizes: Sizes, level: int) -> bool:
        """A level whose budget can't be met begins with a larger shape."""
        lower = self._shapes(task, level + 1, False).stand_ins[:1] if level < SHRINK_LEVELS[-1] else []
        return any(each != sizes and all(each.get(name, math.inf) <= sizes[name] for name in sizes) for each in lower)

    def _in_whole_tiles(self, task: Task, solution: str, sizes: Sizes) -> list[Sizes]:
        if not (tilings := split_tilings(task, solution, sizes)):
            return []
        return self._sizer().in_whole_tiles(task, sizes, tilings)

    def _find_shapes(self, task: Task, level: int, others: bool) -> Shapes:
        """Also refuses a broken problem before any solution is blamed."""
        with blamed_for_losses(task.name):
            return self._sizer().shapes(task, level, not self.can.runs_stated_sizes, others)

    def _sizer(self) -> BuilderCalls:
        return speaking(BuilderCalls, self._sizers.call, timeout_s=TIMEOUT_S)

    def _build(self, width: Width, access: Access, question: Any, seconds_left: float) -> Built:
        extension, target = msgspec.convert(question, tuple[Extension, Target])
        if target.kind == "emulator":
            target = replace(target, lanes=self._emulated_lanes)
        width.note(extension, target)
        built = self.sandboxes.build(extension, target, access, seconds_left)
        # The guarded calls will want this, and hold the GPU meanwhile.
        if not (self.can.guards_every_call or target.supervised):
            supervised = replace(target, supervised=True)
            self._background.submit(self.sandboxes.build, extension, supervised, access, seconds_left)
        return built


def _needs_others(terms: Terms) -> bool:
    return terms.contract == "general" or terms.sanitize
