"""A subject loaded in a worker: its solution, its models, and what it keeps of its recent trials."""

import contextlib
import functools
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import torch
from msgspec.structs import replace

from kernelgauge.audit.bench.margins import Margins
from kernelgauge.audit.bench.models import Models
from kernelgauge.audit.bench.recording import Recorder
from kernelgauge.audit.bench.replay import Replay
from kernelgauge.audit.bench.swapping import swapped
from kernelgauge.audit.bench.triton_mutants import TERMS, load_mutant
from kernelgauge.audit.swap import Swap
from kernelgauge.base.errors import BuildError, UnsupportedError
from kernelgauge.devices.base import Device
from kernelgauge.devices.facts import Conditions, Observation
from kernelgauge.devices.module import Module
from kernelgauge.formats.opening import open_workload
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.languages.triton.calls import Tally
from kernelgauge.library.standalone import is_graft_of
from kernelgauge.oracle.case import PyTorchCase, make_case, make_pytorch_case
from kernelgauge.oracle.kernels import Kernels
from kernelgauge.oracle.reference import FORWARD_SEED
from kernelgauge.run.records import Subject
from kernelgauge.task.call import Call
from kernelgauge.task.results import Left, Mismatch
from kernelgauge.task.workload import seed_everything
from kernelgauge.trials.measuring import measure
from kernelgauge.trials.trial import Cell, Trial

_CASES_KEPT = 8  # on the emulator; on a GPU one may fill the memory
_MUTANTS_KEPT = 1024


class _Made(NamedTuple):
    left: Left | Mismatch
    memories: list[torch.Tensor]  # of its inputs


@dataclass
class _Recorded:
    """The original's call on one trial."""

    conditions: Conditions
    cell: Cell
    made: _Made | None
    replay: Replay | None
    last_read: tuple[str, int] | None = None  # the site that ran last, and the fingerprint of what it reads


@dataclass
class _Kept:
    case: PyTorchCase
    recorded: _Recorded | None = None

    @functools.cached_property
    def fingerprint(self) -> int:
        return self.case.fingerprint()


class LoadedSubject:
    def __init__(self, subject: Subject, device: Device, kernels: Kernels) -> None:
        self._task = subject.problem
        self._device = device
        self._kernels = kernels
        workload = open_workload(subject.problem, home=device.torch_device)
        self.solution = LoadedSolution(subject.solution, device, workload=workload, terms=TERMS)
        self._grafted = is_graft_of(subject.problem.source, subject.code.source)
        self._kept: dict[bytes, _Kept] = {}
        self._mutants: dict[str, Module] = {}
        self._harmless: set[str] = set()
        self._always_differs: dict[str, bool] = {}  # from the original's result, so far
        self._warm = self._grafted
        self._start_afresh()

    def case(self, trial: Trial) -> PyTorchCase:
        return self._keep(trial).case

    def forget_cases(self) -> None:
        self._kept.clear()

    def unload(self) -> None:
        while self._mutants:
            self._mutants.popitem()[1].kg_unload()

    def warm_up(self, trial: Trial) -> Observation:
        """One unjudged call, in which a solution may build its extension or set itself up."""
        if self._warm:
            return Observation()
        call, model = self.models.reference(trial.recipe).draw(trial.recipe), self.models.fresh(trial.recipe)
        self.solution.require_fit(model, call.inputs.outline)
        with swapped(self.solution, None, self._device) as images:
            work = functools.partial(self._call, model, call, trial)
            seen = self.solution.watch(work, Tally(trial.conditions), images)[1]
        self._warm = True
        return seen

    def run_original(self, trial: Trial) -> Cell:
        if not self._grafted:
            return self._run_whole(trial, None, None)
        recorded = self._recorded(trial)
        if recorded.replay and trial.required and trial.repeats is not None:
            seen = recorded.replay.run_originals()
            return Cell(seen) if seen.error or seen.stray_writes else recorded.cell
        return recorded.cell

    def run_mutant(self, trial: Trial, swap: Swap, baseline_effort: float) -> Cell:
        """A write to the wrong buffer, or one that jumps a GPU's guard bands, could spoil every later cell. So a mutant
        is watched for that until it has once done no harm at a shape, and afterwards if it strays."""
        kept, site, on_gpu = self._keep(trial), swap.site or "", not self._device.can.contains_faults
        recorded = self._recorded(trial) if self._grafted and site else None
        replay = recorded.replay if recorded else None
        suspect = f"{swap.built.digest} {site} {trial.recipe.sizes}"
        watched = suspect not in self._harmless
        answers = kept.fingerprint if on_gpu and watched else None
        if recorded and replay:
            if not recorded.last_read or recorded.last_read[0] != site:
                recorded.last_read = (site, replay.fingerprint_read(site)) if watched else None
            may_stop = not self._always_differs.get(suspect)
            changed, seen = replay.run(site, self._module(swap), baseline_effort, may_stop=may_stop)
            unchanged = replace(recorded.cell, observation=seen)
            cell = _judged(kept.case, recorded.made, seen, with_inputs=False) if changed or seen.error else unchanged
            self._always_differs[suspect] = self._always_differs.get(suspect, True) and cell != unchanged
        else:
            cell = self._run_whole(trial, swap, baseline_effort)
        strayed = on_gpu and cell.observation.stray_writes
        if cell.observation.device_lost or not (watched or strayed):
            return cell
        self._harmless.discard(suspect)
        # The library's mutants were screened at this very shape, so only one that strays may have jumped.
        if (strayed or (on_gpu and not replay)) and answers != kept.case.fingerprint():
            self._start_afresh()
        elif recorded and replay and recorded.last_read != (site, replay.fingerprint_read(site)):
            kept.recorded = None
            return self._run_whole(trial, swap, baseline_effort)
        elif not strayed and trial.conditions.poison:  # a stray zero shows in no band of zeros
            self._harmless.add(suspect)
        return cell

    def _start_afresh(self) -> None:
        self._kept.clear()
        self.models = Models(self._task, self.solution, self._device, grafted=self._grafted)

    def _keep(self, trial: Trial) -> _Kept:
        key = msgspec.json.encode([trial.recipe, trial.pytorch_only])
        if key not in self._kept:
            while len(self._kept) >= (1 if self._device.can.has_own_memory else _CASES_KEPT):
                del self._kept[next(iter(self._kept))]
            make = make_pytorch_case if trial.pytorch_only else make_case
            self._kept[key] = _Kept(make(self.models.reference(trial.recipe), trial.recipe, self._kernels))
        return self._kept[key]

    def _recorded(self, trial: Trial) -> _Recorded:
        kept = self._keep(trial)
        if not kept.recorded or kept.recorded.conditions != trial.conditions:
            kept.recorded = None  # first, for its memory
            kept.recorded = self._record(kept.case, trial)
        return kept.recorded

    def _record(self, case: PyTorchCase, trial: Trial) -> _Recorded:
        recorder = Recorder(self.solution.namespace["_RUNTIME"], self._device, self._kernels)

        def call() -> _Made:
            model = self.models.fresh(trial.recipe)  # within the call, so that its bands follow the conditions
            seed_everything(FORWARD_SEED)
            with recorder.listening():
                return self._call(model, case.call, trial)

        with swapped(self.solution, None, self._device) as images:
            made, seen = self._device.watch(call, trial.conditions, None, images)
        seen.launches -= recorder.own_launches
        cell = _judged(case, made, seen)
        if seen.error or not recorder.recording or case.call.earlier or case.call.writable:
            return _Recorded(trial.conditions, cell, None, None)
        replay = Replay(recorder.recording, trial.conditions, self._device, self._kernels)
        return _Recorded(trial.conditions, cell, made, replay)

    def _module(self, swap: Swap) -> Module:
        if len(self._mutants) >= _MUTANTS_KEPT:
            self.unload()
        if swap.built.digest not in self._mutants:
            self._mutants[swap.built.digest] = Module(swap.built, self._device.runtime)
        return self._mutants[swap.built.digest]

    def _run_whole(self, trial: Trial, swap: Swap | None, baseline_effort: float | None) -> Cell:
        case, source = self.case(trial), swap.solution if swap else None
        try:
            mutant = load_mutant(source, self._task, self._device, self.solution.load_inline) if source else None
            model = self.models.fresh(trial.recipe, mutant)
            has_bands = self._grafted or self._device.can.guards_every_call
            seed_everything(FORWARD_SEED)
            with swapped(self.solution, None if mutant else swap, self._device) as images:
                work = functools.partial(self._call, model, case.call, trial, has_margins=not has_bands)
                made, seen = (mutant or self.solution).watch(work, Tally(trial.conditions, baseline_effort), images)
        except (BuildError, UnsupportedError) as error:
            if not source:
                raise
            # A Triton mutant may not compile at this shape. If we can't run it, it is kept off a GPU.
            return Cell(Observation(error=str(error), unsafe=isinstance(error, UnsupportedError)))
        return _judged(case, made, seen)

    def _call(self, model: torch.nn.Module, call: Call, trial: Trial, *, has_margins: bool = False) -> _Made:
        """On guarded copies of the inputs."""
        call = call.on(lambda inputs: inputs.copied(self._device.guarded_copy))
        if trial.conditions.poison:
            call.poison_destinations()
        margins = Margins(self._device.torch_device) if has_margins else contextlib.nullcontext()
        try:
            with self._device.solution_scope(), margins:
                return _Made(call.make(model), call.inputs.memories)
        except Mismatch as mismatch:
            return _Made(mismatch.with_traceback(None), [])


def _judged(case: PyTorchCase, made: _Made | None, seen: Observation, *, with_inputs: bool = True) -> Cell:
    """A replay has its own watch on what a mutant should only read."""
    if seen.error or made is None:
        return Cell(seen)
    try:
        if isinstance(made.left, Mismatch):
            raise made.left
        cell = measure(case, results := case.arrange(made.left), made.memories if with_inputs else None, seen)
        complaint = case.native_complaint(results) if case.recipe.has_own_values else None
        return cell if complaint is None else replace(cell, native=not complaint)
    except Mismatch as mismatch:
        return Cell(seen, str(mismatch))
