"""A worker that has collected a project's tests.

On the emulator each call runs in a fork of it. CUDA does not survive a fork, and collecting tests often starts CUDA,
so on a GPU each runs in the worker itself, which is replaced if it is lost.
"""

import contextlib
import functools
import gc
import os
import pickle
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
import torch
from msgspec.structs import replace

from kernelgauge import __version__
from kernelgauge.audit.project.messages import (
    Change,
    Collected,
    ExtensionChange,
    Input,
    KernelChange,
    Met,
    Project,
    SessionCalls,
    Tried,
)
from kernelgauge.audit.project.worker.expectation import AS_THE_ORIGINAL, Expectation, least_tolerances
from kernelgauge.audit.project.worker.forks import dying_after, in_fork
from kernelgauge.audit.project.worker.launching import Launched, Launching, tracing
from kernelgauge.audit.project.worker.observing import Observer
from kernelgauge.audit.project.worker.running import Ran, Tests
from kernelgauge.audit.project.worker.screening import Screen
from kernelgauge.base import cache
from kernelgauge.base.errors import BuildError, OutOfMemoryError, TooSlowError
from kernelgauge.base.files import write_bytes
from kernelgauge.devices.base import Device
from kernelgauge.devices.facts import Observation
from kernelgauge.languages.triton.calls import Tally
from kernelgauge.run.records import Setting
from kernelgauge.run.tested import Test, comparison_key, extension_key
from kernelgauge.testing.emulated import CONDITIONS, too_large
from kernelgauge.testing.stage import Stage, Watched, emulator
from kernelgauge.trials.trial import Baseline, Cell

T = TypeVar("T")

_MOST_STEPS = 5_000  # of one test, which may be run for thousands of mutants
_FIRST_TIMEOUT_S = 600
_VARIED_FACTOR, _VARIED_EXTRA = 3, 100  # how many steps a variation may take
_OURS = str(Path(__file__).parents[3])
_FLAKY = "it is flaky: it passed, and then failed with"


@dataclass
class _Run:
    ran: Ran
    watched: Watched
    launched: Launched
    observer: Observer
    seconds: float

    @property
    def failure(self) -> str | None:
        return self.launched.unsafe or self.watched.complaint or self.ran.failure

    @property
    def unsafe(self) -> str | None:
        seen, gap = self.watched.seen, self.watched.gap
        return self.launched.unsafe or (gap and str(gap)) or (self.watched.complaint if seen.unsafe else None)


class Session(SessionCalls):
    def __init__(self, scratch: str) -> None:
        self._scratch = Path(scratch)
        self._project = msgspec.json.decode((self._scratch / "project.json").read_bytes(), type=Project)
        self._name_of = functools.cache(self._find_name)
        self._warm: set[str] = set()
        # Lines would tell equal images apart.
        os.environ.update(TRITON_CACHE_DIR=str(self._scratch / "triton"), TRITON_DISABLE_LINE_INFO="1")

    @functools.cached_property
    def _tests(self) -> Tests:
        self._device = device = self._open_device()
        self._forks = device.can.contains_faults
        self._stage = Stage(device, deadlines=not self._forks)
        self._screen = None if self._forks else Screen(device, tries_first=self._project.screens)
        self._launching = Launching(self._stage, self._screen, self._name_of)
        if self._stage.triton and not device.can.runs_machine_code:
            from kernelgauge.compat.triton_kernels import compile_only_the_front_end

            compile_only_the_front_end()
        with dying_after(_FIRST_TIMEOUT_S):
            tests = Tests(self._project.arguments, self._scratch)
        self._launching.settle()
        return tests

    def _open_device(self) -> Device:
        if self._project.device == "cpu":
            return emulator()
        from kernelgauge.devices.cuda import Cuda

        allowed = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
        device = Cuda()
        torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = allowed  # as the tests would have them
        return device

    def collect(self) -> Collected:
        tests, device = self._tests, self._device
        root, paths = (
            str(tests.config.rootpath),
            {vars(e).get("__file__") for e in sys.modules.values() if type(e) is type(sys)},
        )
        own = sorted(each for each in filter(None, paths) if each.startswith(root) and "-packages/" not in each)
        texts = [Path(each).read_bytes() for each in own if os.path.isfile(each) and not each.startswith(_OURS)]
        stamp = cache.digest(msgspec.json.encode([list(tests.items), list(map(cache.digest, texts))]))
        setting = Setting(device.name, device.emulated, __version__, str(torch.__version__))
        return Collected(setting, device.memory_bytes, list(tests.items), stamp, tests.errors)

    def try_test(self, test: str) -> Tried | None:
        """On the original, with two seeds. What it reaches is traced on the first."""
        tried = self._apart(lambda: self._try_test(test), Tried)
        if tried and tried.test and not self._warm:
            self._warm_up(test)
        return tried

    def expect(self, given: Input) -> Baseline | None:
        """Keeps the original's results on this input, with their bounds, for any worker's `meet`."""
        return self._apart(lambda: self._expect(given), Baseline)

    def meet(self, change: Change, inputs: list[Input], has_witness: bool) -> Met | None:
        """A test that fails, and the first difference past a bound, are run again to confirm them."""
        self._warm_up(inputs[0].test)
        return self._apart(lambda: self._meet(change, inputs, has_witness), Met)

    def _apart(self, work: Callable[[], T], result: type[T]) -> T | None:
        assert self._tests
        if self._forks:
            return in_fork(work, result)
        try:
            return work()
        finally:
            if self._screen and self._screen.device_lost:
                os._exit(1)
            gc.collect()
            torch.cuda.empty_cache()  # for the other workers

    def _warm_up(self, test: str) -> None:
        """So that what it imports, compiles and sets up is there in every fork."""
        if self._tests and test not in self._warm:
            self._warm.add(test)
            self._run(Input(test, _FIRST_TIMEOUT_S))
            self._launching.settle()

    def _try_test(self, test: str) -> Tried:
        given = Input(test, _FIRST_TIMEOUT_S)
        if triton := self._stage.triton:
            triton.launched.clear()
        if self._device.can.has_own_memory:
            torch.cuda.reset_peak_memory_stats()
        with tracing(self._name_of) as lines:
            first = self._run(given, shown=True)
        if why := self._why_left_out(first):
            return Tried(left_out=why, output=first.ran.output)
        launched, elsewhere = first.launched, set[str]()
        for kernel in triton.launched.values() if triton else ():
            elsewhere |= {path for path in [kernel.fn.__code__.co_filename] if not self._name_of(path)}
        elsewhere |= {
            f"an extension that only nvcc builds ({e.gap})" for e in self._stage.load_inline.loaded if not e.module
        }
        if triton and self._device.can.runs_machine_code:  # nothing traces a GPU, so all of each function counts
            for kernel in triton.reached():
                if name := self._name_of(kernel.fn.__code__.co_filename):
                    start = kernel.starting_line_number
                    lines.setdefault(name, set()).update(range(start, start + len(kernel.raw_src)))
        if not launched.elements or not (lines or launched.extensions):
            return Tried(elsewhere=sorted(elsewhere))
        second = self._run(given, seed=1, shown=True)
        if second.failure or second.ran.skipped:
            return Tried(left_out=f"{_FLAKY} {second.failure or second.ran.skipped}", output=second.ran.output)
        needs = [self._needs(test, each, each.observer.snapshot.compared) for each in (first, second)]
        found = Test(
            id=test,
            file=os.path.relpath(self._tests.file_of(test)),
            seconds=second.seconds,
            first_seconds=first.seconds,
            effort=first.watched.seen.effort if self._forks else 0,
            elements=launched.elements,
            call=first.ran.call,
            drawn=list(first.observer.drawn),
            makes_ones=first.observer.makes_ones,
            narrow=launched.working != torch.float32,
            peak_bytes=torch.cuda.max_memory_reserved() if self._device.can.has_own_memory else 0,
            lines={name: sorted(each) for name, each in lines.items()},
            kernels={extension_key(each): sorted(names) for each, names in launched.extensions.items()},
            needs={key: max(each.get(key, 0) for each in needs) for key in needs[0]},
        )
        return Tried(
            found, extensions={extension_key(each): each for each in launched.extensions}, elsewhere=sorted(elsewhere)
        )

    def _why_left_out(self, run: _Run) -> str | None:
        if gap := run.watched.gap:
            return too_large(run.watched.tally.most_steps) if isinstance(gap, TooSlowError) else f"not emulated: {gap}"
        if run.launched.unsafe:
            return f"its launches can't be shown safe for a GPU: {run.launched.unsafe}. --unscreened would run it"
        return run.ran.skipped or (run.failure and f"it fails: {run.failure}")

    def _expect(self, given: Input) -> Baseline:
        most_steps = int(_VARIED_EXTRA + _VARIED_FACTOR * given.effort) if given.variation else None
        original = self._run(given, most_steps=most_steps)
        if why := self._why_left_out(original):
            return Baseline(invalid=why if given.variation else f"{_FLAKY} {original.failure or why}")
        snapshot, launched, effort = original.observer.snapshot, original.launched, original.watched.seen.effort
        noisy = self._run(given, effort=effort, waved_through=snapshot.compared).observer.snapshot
        write_bytes(
            self._file_for(given), pickle.dumps(Expectation(snapshot, noisy, launched.working, launched.digest, effort))
        )
        comparisons, bounds = AS_THE_ORIGINAL
        return Baseline(None, bounds, Cell(Observation(), None, comparisons, native=True))

    def _meet(self, change: Change, inputs: list[Input], has_witness: bool) -> Met:
        met = Met(same_code=isinstance(change, KernelChange), attempts=[], needs={})
        try:
            if isinstance(change, ExtensionChange):
                faulty, original = (
                    self._launching.build(replace(change.extension, cuda=each))
                    for each in (change.cuda, change.extension.cuda)
                )
                met.digest, met.same_code = faulty.digest, faulty.digest == original.digest
                if met.same_code or (change.traps and not self._forks):
                    return met if met.same_code else Met("crashing")
            with self._launching.changed(change):
                for given in inputs:
                    if not self._meet_one(
                        given, met, has_witness or bool(met.differs_in), isinstance(change, KernelChange)
                    ):
                        break
        except BuildError as error:
            return Met("not_compiled", str(error))
        return met

    def _meet_one(self, given: Input, met: Met, has_witness: bool, in_triton: bool) -> bool:
        """Adds to `met`, and says whether to go on."""
        expected: Expectation = pickle.loads(self._file_for(given).read_bytes())
        run = self._run(given, effort=expected.effort)
        if run.failure and run.launched.refusal and not given.variation:
            raise run.launched.refusal
        if run.unsafe and not given.variation:
            met.ending, met.detail = "crashing", run.unsafe
            return False
        if in_triton:
            met.same_code &= run.launched.digest == expected.images
            met.digest = cache.digest(f"{met.digest} {run.launched.digest}".encode())
        if run.launched.unsafe or run.watched.gap:
            met.attempts.append([])
            return True
        cell, differs_in = self._cell(run, expected, met)
        attempts = [cell]
        if not cell.native or ((differs_in or cell.observation.stray_writes) and not has_witness):
            again, differs_again = self._cell(self._run(given, effort=expected.effort), expected, met)
            attempts = [cell, again] if cell.native == again.native else [cell if cell.native else again]
            met.differs_in = met.differs_in or (differs_in and differs_again)
        if not given.variation:
            for key, needed in self._needs(given.test, run, expected.compared).items():
                met.needs[key] = max(needed, met.needs.get(key, 0))
        met.attempts.append(attempts)
        return bool(given.variation or attempts[0].native)

    def _cell(self, run: _Run, expected: Expectation, met: Met) -> tuple[Cell, str | None]:
        """With the name of what is past its bound."""
        seen = run.watched.seen
        strays = Observation(stray_reads=seen.stray_reads, stray_writes=seen.stray_writes)
        if run.failure:
            met.differs = True
            return Cell(replace(strays, error=run.watched.complaint or "the test fails"), native=False), None
        strays.stray_writes = bool(self._screen and self._screen.stray_writes)
        with torch._C.DisableTorchFunction():
            found = expected.differences(run.observer.snapshot)
        met.differs |= found.any_bit or strays.stray_writes
        return Cell(strays, None, found.comparisons, returned=1, bounds=found.bounds, native=True), found.past_bound

    def _needs(self, test: str, run: _Run, compared: list[int]) -> dict[str, float]:
        file, dtype = os.path.relpath(self._tests.file_of(test)), str(run.launched.working).removeprefix("torch.")
        with torch._C.DisableTorchFunction():
            by_line = least_tolerances(run.observer.snapshot, compared)
        return {comparison_key(file, line, dtype): needed for line, needed in by_line.items()}

    def _run(
        self,
        given: Input,
        *,
        seed: int = 0,
        effort: float | None = None,
        most_steps: int | None = None,
        waved_through: list[int] | None = None,
        shown: bool = False,
    ) -> _Run:
        """`effort` is the original's. With `waved_through`, it is the noisy run."""
        observer = Observer(self._tests.file_of(given.test), self._name_of, waved_through or ())
        self._launching.now = launched = Launched(observer.hold_frames, noisy=waved_through is not None)
        conditions = replace(CONDITIONS, order=given.variation.order) if given.variation else CONDITIONS
        tally = Tally(
            conditions, effort, most_steps=most_steps or self._tests.config.option.emulate_steps or _MOST_STEPS
        )
        started = time.monotonic()
        with contextlib.ExitStack() as stack:
            stack.enter_context(dying_after(given.timeout_s))
            if self._screen:  # which watches each launch
                torch.cuda.empty_cache()  # or an unwritten output might hold the last run's right answer
                self._screen.start(conditions, given.seconds)
            watched = Watched(tally) if self._screen else stack.enter_context(self._stage.watching(tally))
            ran = self._tests.run(given.test, observer, given.variation, seed, shown=shown)
        if ran.out_of_memory and self._device.can.has_own_memory:
            raise OutOfMemoryError(f"the GPU ran out of memory in {given.test}")
        return _Run(ran, watched, launched, observer, time.monotonic() - started)

    def _file_for(self, given: Input) -> Path:
        variation = given.variation and replace(given.variation, test=0)
        return self._scratch / "expected" / cache.digest(msgspec.json.encode([given.test, variation]))

    def _find_name(self, path: str) -> str | None:
        """An installed copy of an audited file stands for it, if it is the same to the byte."""
        alike = {name: each for name, each in self._project.files.items() if Path(each).name == Path(path).name}
        for name, audited in alike.items():
            if os.path.realpath(path) == audited:
                return name
        with contextlib.suppress(OSError):
            return next((name for name, e in alike.items() if Path(e).read_bytes() == Path(path).read_bytes()), None)
        return None
