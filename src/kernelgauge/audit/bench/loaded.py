"""A subject loaded in a worker: its solution, its models, and what it keeps of its recent trials."""

import functools
from dataclasses import dataclass
from typing import Any

import msgspec

from kernelgauge.audit.bench.margins import within_margins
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
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.library.standalone import is_graft_of
from kernelgauge.oracle.case import PyTorchCase, make_case, make_pytorch_case
from kernelgauge.oracle.kernels import Kernels
from kernelgauge.oracle.reference import FORWARD_SEED
from kernelgauge.run.records import Subject
from kernelgauge.task.workload import Workload, seed_everything
from kernelgauge.trials.trial import Cell, Trial

_CASES_KEPT = 8  # on the emulator; on a GPU one may fill the memory
_MUTANTS_KEPT = 1024


@dataclass
class _Recorded:
    """The original's call on one trial."""

    conditions: Conditions
    cell: Cell
    result: Any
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
        self.solution = LoadedSolution(subject.solution, device, workload=Workload(subject.problem), terms=TERMS)
        self._grafted = is_graft_of(subject.problem.source, subject.solution)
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
        inputs = self.models.reference(trial.recipe).workload.inputs(trial.recipe, self._device.torch_device)
        model = self.models.fresh(trial.recipe)
        with swapped(self.solution, None, self._device) as images:
            seen = self.solution.observe(model, inputs, trial.conditions, None, images)[1]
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
            unchanged = Cell(seen, recorded.cell.mismatch, recorded.cell.comparisons)
            cell = _judged(kept.case, recorded.result, seen) if changed or seen.error else unchanged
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

        def call() -> Any:
            model = self.models.fresh(trial.recipe)  # within the call, so that its bands follow the conditions
            seed_everything(FORWARD_SEED)
            with recorder.listening():
                return self._device.call_on_copies(model, case.inputs)

        with swapped(self.solution, None, self._device) as images:
            result, seen = self._device.watch(call, trial.conditions, None, images)
        seen.launches -= recorder.own_launches
        cell = _judged(case, result, seen)
        if seen.error or not recorder.recording:
            return _Recorded(trial.conditions, cell, None, None)
        replay = Replay(recorder.recording, trial.conditions, self._device, self._kernels)
        return _Recorded(trial.conditions, cell, result, replay)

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
            call = model if has_bands else within_margins(model, self._device.torch_device)
            seed_everything(FORWARD_SEED)
            with swapped(self.solution, None if mutant else swap, self._device) as images:
                observe = (mutant or self.solution).observe
                result, seen = observe(call, case.inputs, trial.conditions, baseline_effort, images)
        except (BuildError, UnsupportedError) as error:
            if not source:
                raise
            # A Triton mutant may not compile at this shape. If we can't run it, it is kept off a GPU.
            return Cell(Observation(error=str(error), unsafe=isinstance(error, UnsupportedError)))
        return _judged(case, result, seen)


def _judged(case: PyTorchCase, result: Any, seen: Observation) -> Cell:
    if seen.error:
        return Cell(seen)
    mismatch = case.mismatch(result)
    return Cell(seen, mismatch, [] if mismatch else case.compare(result))
