"""What runs inside an audit's workers. Each call names all that it needs, so any worker can take it."""

import contextlib
import functools
import os
from pathlib import Path

import torch
from msgspec.structs import replace

from kernelgauge import __version__
from kernelgauge.audit.bench import triton_mutants
from kernelgauge.audit.bench.loaded import LoadedSubject
from kernelgauge.audit.bench.spot_checks import SpotCheck
from kernelgauge.audit.benches import BenchCalls
from kernelgauge.audit.swap import Swap
from kernelgauge.base.errors import BuildError, UnsupportedError
from kernelgauge.build.artifacts import Built, Extension, Target
from kernelgauge.build.builder import compile_extension
from kernelgauge.build.diagnosis import first_error
from kernelgauge.build.toolchain import CompileError
from kernelgauge.compat.dropout import switch_dropout_off
from kernelgauge.devices.capabilities import Capabilities
from kernelgauge.devices.choice import DeviceKind
from kernelgauge.devices.dry_run import DryRun
from kernelgauge.devices.facts import Observation
from kernelgauge.languages.sources import KernelSource
from kernelgauge.library.graft import graft
from kernelgauge.library.sites import Graft
from kernelgauge.mutate.languages import mutations_in
from kernelgauge.mutate.mutations import Mutation
from kernelgauge.mutate.rule import UserRule
from kernelgauge.oracle.reference import InvalidInput
from kernelgauge.oracle.service import OracleService
from kernelgauge.run.records import Setting, Subject
from kernelgauge.task.code import Solution
from kernelgauge.task.recipe import Shapes, Sizes
from kernelgauge.task.task import Task
from kernelgauge.trials.resize import choose_shapes
from kernelgauge.trials.trial import Baseline, Cell, Trial

_SUBJECTS_KEPT = 3
_SPOT_CHECKS_KEPT = 64
_NICENESS = 10
# A first guess at a subject's memory, from all the tensors of one call: the float64 answer, PyTorch's, and so on.
_BYTES_AN_ELEMENT, _WORKSPACE_BYTES = 22, 4 * 2**30


class Bench(OracleService, BenchCalls):
    def __init__(self, kind: DeviceKind, lanes: int | None = None) -> None:
        super().__init__(kind)
        if lanes:  # it compiles and screens for a GPU, whose own workers must never wait for a core
            os.nice(_NICENESS)
            with contextlib.suppress(OSError):  # where each session is scheduled as a group, only this counts
                Path("/proc/self/autogroup").write_text(str(_NICENESS))
            self._device.target = replace(self._device.target, lanes=lanes)
        triton_mutants.share_compiled_kernels()
        self._subjects: dict[Subject, LoadedSubject] = {}
        self._spot_checks: dict[tuple[Subject, str], SpotCheck] = {}

    @functools.cached_property
    def _dry_run(self) -> DryRun:
        dry_run = DryRun()
        dry_run.target = self._device.target
        return dry_run

    def setting(self) -> tuple[Setting, Target, Capabilities]:
        device = self._device
        return Setting(device.name, device.emulated, __version__, str(torch.__version__)), device.target, device.can

    def shapes(self, task: Task, level: int, stand_ins: bool) -> Shapes:
        return choose_shapes(task, level, stand_ins=stand_ins, others=True)

    def graft(self, task: Task, tensor_cores: bool = True) -> Graft:
        switch_dropout_off()
        return graft(task, tensor_cores=tensor_cores)

    def mutations(self, source: KernelSource, user_rules: tuple[UserRule, ...]) -> list[Mutation]:
        return mutations_in(source, user_rules)

    def compile(self, extension: Extension, target: Target) -> Built:
        try:
            return compile_extension(extension, target)
        except CompileError as error:
            raise BuildError(first_error(error)) from None

    def compile_python(self, solution: Solution, module: str, task: Task, shapes: list[Sizes], target: Target) -> Built:
        return triton_mutants.compile_launches(solution, module, task, shapes, target, self._dry_run)

    def sources(self, subject: Subject, trial: Trial) -> list[KernelSource]:
        """Besides its own file, once the solution has run: some build on their first call."""
        loaded = self._load(subject)
        with self._memory_blamed(subject.problem):
            loaded.warm_up(trial)
        made = loaded.solution.load_inline.loaded
        if made and not any(each.module for each in made):
            raise UnsupportedError(f"Only the real load_inline builds it, at half a minute a mutant: {made[0].gap}")
        return loaded.solution.kernel_sources()

    def launched(self, subject: Subject, trial: Trial) -> list[str]:
        """The kernels' names, as the original meets this trial and perhaps earlier ones."""
        self.baseline(subject, trial)
        solution = self._load(subject).solution
        in_cuda = [
            name for each in solution.load_inline.loaded if each.module for name in each.module.kg_take_kernels()
        ]
        return in_cuda + [name for _, name in (solution.triton.launched if solution.triton else ())]

    def baseline(self, subject: Subject, trial: Trial) -> Baseline:
        loaded = self._load(subject)
        with self._memory_blamed(subject.problem):
            try:
                bounds = loaded.case(trial).bounds
            except InvalidInput as refusal:
                return Baseline(invalid=str(refusal))
            if (seen := loaded.warm_up(trial)).device_lost:  # no further call is possible
                return Baseline(None, bounds, Cell(seen))
            first = trial.required and not trial.conditions.poison
            length = loaded.models.cost(trial.recipe.sizes).reduction_length if first else None
            return Baseline(None, bounds, loaded.run_original(trial), length)

    def cells(self, subject: Subject, trial: Trial, swaps: list[Swap], baseline_effort: float) -> list[Cell]:
        """One call of each mutant, up to one that loses the device."""
        loaded, cells = self._load(subject), []
        with self._memory_blamed(subject.problem):
            loaded.warm_up(trial)
            for swap in swaps:
                with self._device.returning_local_memory():
                    cells.append(loaded.run_mutant(trial, swap, baseline_effort))
                if cells[-1].observation.device_lost:
                    break
        return cells

    def memory_bytes(self) -> int:
        return self._device.memory_bytes

    def get_ready(self, subject: Subject, trial: Trial) -> int:
        """Do what needs little of a GPU's memory, and guess how many bytes the rest will need."""
        with self._memory_blamed(subject.problem):
            models = self._load(subject).models
            models.fresh(trial.recipe)
        return _WORKSPACE_BYTES + _BYTES_AN_ELEMENT * models.cost(trial.recipe.sizes).elements

    def make_room(self, unload: bool) -> int:
        """Give a GPU's memory back. Returns the most that was held since the last time."""
        for loaded in self._subjects.values():
            loaded.forget_cases()
        self._keep_subjects(0 if unload else 1)
        peak_bytes = torch.cuda.max_memory_reserved()
        self._return_memory()
        torch.cuda.reset_peak_memory_stats()
        return peak_bytes

    def spot_check(self, subject: Subject, sizes: Sizes, swap: Swap | None) -> Observation:
        """With no swap, of the original."""
        key = subject, str(sizes)
        if key not in self._spot_checks:
            while len(self._spot_checks) >= _SPOT_CHECKS_KEPT:
                del self._spot_checks[next(iter(self._spot_checks))]
            self._spot_checks[key] = SpotCheck(subject, sizes, self._dry_run)
        return self._spot_checks[key].run(swap)

    def _load(self, subject: Subject) -> LoadedSubject:
        if subject not in self._subjects:
            self._keep_subjects(0 if self._device.can.has_own_memory else _SUBJECTS_KEPT - 1)
            self._return_memory()
            self._subjects[subject] = LoadedSubject(subject, self._device, self._kernels)
        self._subjects[subject].solution.install()
        return self._subjects[subject]

    def _keep_subjects(self, count: int) -> None:
        while len(self._subjects) > count:
            self._subjects.pop(next(iter(self._subjects))).unload()
