"""A few blocks of a mutant, at true sizes and with no data, to learn whether it is safe on a GPU."""

import functools
from typing import Any

import torch

from kernelgauge.audit.bench.swapping import replaced
from kernelgauge.audit.bench.triton_mutants import TERMS
from kernelgauge.audit.swap import Swap
from kernelgauge.base.errors import BuildError
from kernelgauge.build.artifacts import Built, Extension
from kernelgauge.devices.dry_run import DryRun
from kernelgauge.devices.facts import Conditions, Observation
from kernelgauge.devices.module import loaded_briefly
from kernelgauge.formats.opening import open_workload
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.languages.triton.calls import Tally
from kernelgauge.run.records import Subject
from kernelgauge.task.code import Solution
from kernelgauge.task.dropout import without_dropout
from kernelgauge.task.recipe import Recipe, Sizes
from kernelgauge.task.workload import META, WEIGHTS_SEED
from kernelgauge.trials.rehearsal import dry_run

_Arguments = tuple[Any, ...]


class SpotCheck:
    """The whole solution is called. Of a grafted one, only the mutant's site is: a network has hundreds."""

    def __init__(self, subject: Subject, sizes: Sizes, device: DryRun) -> None:
        self._device = device
        self._workload = workload = open_workload(subject.problem, sizes)
        try:
            self._solution = LoadedSolution(subject.solution, device, workload=workload, terms=TERMS)
            try:
                self._model = self._solution.model(workload, Recipe(), [])
            except BuildError:
                if "_SITES" not in self._solution.namespace:
                    raise
                # Its constructor reads a tensor's values. A grafted one launches nothing, so it may run on the CPU.
                model = workload.construct(self._solution.namespace["ModelNew"], WEIGHTS_SEED)
                self._model = without_dropout(model).to(META)
        finally:
            device.end()  # or the emulator, which this process shares, would stay in its dry run
        self._efforts: dict[tuple[str, str], float] = {}

    def run(self, swap: Swap | None) -> Observation:
        if swap is None:
            return self._original
        if swap.solution:
            return self._run_triton_mutant(swap.solution)
        assert swap.extension
        if swap.site is not None:
            return self._run_site(swap.extension, swap.built, swap.site)
        assert self._original  # some solutions build on their first call
        with self._solution.swapped(swap.extension, swap.built):
            return self._call_model()

    @functools.cached_property
    def _original(self) -> Observation:
        return self._call_model()

    def _call_model(self) -> Observation:
        self._solution.install()
        return dry_run(self._solution, self._model, self._workload, Tally())

    def _run_triton_mutant(self, source: Solution) -> Observation:
        try:
            mutant = LoadedSolution(source, self._device, self._solution.load_inline, self._workload, TERMS)
            model = mutant.model(self._workload, Recipe(), [])
        finally:
            self._device.end()
        return dry_run(mutant, model, self._workload, Tally())

    @functools.cached_property
    def _launches(self) -> dict[str, dict[str, _Arguments]]:
        """Each site's distinct arguments."""
        launches: dict[str, dict[str, _Arguments]] = {site: {} for site in self._solution.namespace["_SITES"]}

        def record(site: str, *arguments: Any) -> None:
            shapes = [(each.shape, each.stride()) if isinstance(each, torch.Tensor) else each for each in arguments]
            launches[site].setdefault(repr(shapes), arguments)

        with replaced(self._solution, {site: functools.partial(record, site) for site in launches}):
            if error := self._call_model().error:
                raise RuntimeError(error)
        return launches

    def _run_site(self, extension: Extension, built: Built, site: str) -> Observation:
        original = self._solution.module_of(extension)
        with loaded_briefly(built, self._device.runtime) as mutant:
            for key, arguments in self._launches[site].items():
                seen = self._launch(mutant, arguments)
                if not seen.unsafe and self._device.gave_up(seen.effort):
                    if (site, key) not in self._efforts:
                        self._efforts[site, key] = self._launch(original, arguments).effort
                    if not self._device.gave_up(self._efforts[site, key]):
                        return Observation(error="it does not finish", unsafe=True)
                if seen.unsafe:
                    return seen
        return Observation()

    def _launch(self, module: Any, arguments: _Arguments) -> Observation:
        return self._device.observe(module.run, list(arguments), Conditions())[1]
