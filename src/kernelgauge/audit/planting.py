"""From a solution to distinct mutants that are safe to launch: generate, compile, drop twins, screen."""

import functools
import itertools
from collections.abc import Callable

import msgspec

from kernelgauge.audit.admission import UNSCREENED_HINT
from kernelgauge.audit.generation import Faults, new_mutants
from kernelgauge.audit.progress import Progress
from kernelgauge.audit.swap import Swap, swap_for
from kernelgauge.audit.trials import screening_trial
from kernelgauge.audit.turns import Turn
from kernelgauge.audit.workers import Workers
from kernelgauge.base.errors import BuildError, UnsupportedError
from kernelgauge.build.artifacts import Built, Target
from kernelgauge.devices.facts import UNSAFE, Observation
from kernelgauge.process.worker import WorkerLost
from kernelgauge.run.records import Matrix, Mutant
from kernelgauge.run.store import RunWriter
from kernelgauge.run.twins import mark_twins
from kernelgauge.trials.trial import Baseline

_LARGEST_BATCH = 32


def screening_target(matrix: Matrix, workers: Workers) -> Target:
    """A GPU may make a load that the CPU's compiler would leave out. No load of the library's own strays far."""
    screens_site = bool(matrix.audited.graft) and not workers.can.contains_faults
    return msgspec.structs.replace(workers.emulator_target, keeps_loads=screens_site)


class Planting:
    """Each step stores what it learns, and skips what is stored, so a run resumes where it stopped."""

    def __init__(
        self, matrix: Matrix, workers: Workers, store: RunWriter, progress: Progress, cores: int, turn: Turn
    ) -> None:
        self._turn = turn
        self._matrix = matrix
        self._workers = workers
        self._store = store
        self._progress = progress
        self._cores = cores
        self._pool = workers.emulator.pool
        self._sources = matrix.plan.sources
        self._python_builds: dict[tuple[int, str], Built] = {}
        self._plain_target = (
            screening_target(matrix, workers)
            if matrix.plan.screens
            else msgspec.structs.replace(workers.target, supervised=False)
        )

    def plant(self, faults: Faults) -> dict[str, Built]:
        """Returns the builds, for the judging device, of the mutants that have trials left."""
        new = new_mutants(self._matrix, faults, self._workers.emulator)
        self._matrix.mutants = sorted(self._matrix.mutants + new, key=Mutant.place)
        self._save(new)
        fresh = self._at("generated")
        for mutant in self._progress.track(
            self._matrix.name, "compiling", len(fresh), self._pool.each(self._compile, fresh)
        ):
            self._save([mutant])
        self._drop_twins()
        if distinct := self._at("compiled"):
            self._screen_all(distinct)
        unfinished = [mutant for mutant in self._at("screened") if not mutant.finished]
        return dict(self._pool.each(lambda mutant: (mutant.id, self._build(mutant, self._workers.target)), unfinished))

    def _compile(self, mutant: Mutant) -> Mutant:
        self._turn.require_time()
        try:
            mutant.stage, mutant.digest = "compiled", self._build(mutant, self._plain_target).digest
        except (BuildError, WorkerLost) as error:
            mutant.stage, mutant.detail = "not_compiled", str(error)
        return mutant

    def _drop_twins(self) -> None:
        if not self._at("compiled"):
            return
        originals = [self._build_source(index, None, self._plain_target) for index in range(len(self._sources))]
        equivalents = [each for each in self._at("compiled") if each.digest == originals[each.extension].digest]
        for mutant in equivalents:
            mutant.stage = "equivalent"
        singles_first = sorted(self._at("compiled"), key=lambda each: bool(each.mutation.second_rule))
        self._save(equivalents + mark_twins(self._at("screened") + self._at("crashing") + singles_first))

    def _screen_all(self, mutants: list[Mutant]) -> None:
        subject, screens = self._matrix.audited.subject, self._matrix.plan.screens
        if self._matrix.audited.graft and not self._workers.can.contains_faults:
            screen: Callable[[Mutant], Mutant] = self._screen_site
        else:
            baselines = [self._workers.emulator.baseline(subject, screening_trial(each)) for each in screens]
            screen = functools.partial(self._screen, baselines, self._can_spot_check())
        # A worker that joins in must first load the solution at every shape, so each takes a batch.
        size = min(_LARGEST_BATCH, -(-len(mutants) // self._cores)) if not self._workers.can.contains_faults else 1
        batches = [mutants[start : start + size] for start in range(0, len(mutants), size)]

        def screen_each(batch: list[Mutant]) -> list[Mutant]:
            self._turn.require_time()
            return list(map(screen, batch))

        screened = self._pool.each(screen_each, batches)
        for batch in self._progress.track(self._matrix.name, "screening", len(batches), screened):
            self._save(batch)

    def _screen(self, baselines: list[Baseline], spot_check: bool, mutant: Mutant) -> Mutant:
        plan, subject, swap = self._matrix.plan, self._matrix.audited.subject, self._swap(mutant)
        seen = (  # lazily: the first shape often settles it
            self._workers.emulator.cells(subject, screening_trial(sizes), [swap], baseline)[0].observation
            for sizes, baseline in zip(plan.screens, baselines, strict=True)
        )
        first = next(seen, Observation())
        if self._workers.can.contains_faults:  # a fault does no harm here, so it is a witness unless every shape has it
            crashing = all(each.unsafe and each.error for each in itertools.chain([first], seen))
        else:
            if spot_check and not first.unsafe:
                first = self._workers.emulator.spot_check(subject, {}, swap)
            if not (crashing := first.unsafe):
                mutant.unsafe_on = [sizes for sizes, each in zip(plan.screens[1:], seen, strict=True) if each.unsafe]
                spot_checked = (
                    (each, self._workers.emulator.spot_check(subject, each, swap)) for each in plan.workloads
                )
                mutant.unsafe_on += [sizes for sizes, each in spot_checked if each.unsafe or each.error]
        return _screened(mutant, first if crashing else None)

    def _screen_site(self, mutant: Mutant) -> Mutant:
        """Few networks fit the emulator. But the library's addresses depend on no data but labels, and 0 is one."""
        subject, swap, screens = self._matrix.audited.subject, self._swap(mutant), self._matrix.plan.screens
        spot_check = functools.partial(self._workers.emulator.spot_check, subject, swap=swap)
        stated = spot_check({}) if screens else Observation()
        if stated.unsafe:
            return _screened(mutant, stated)
        if stated.error:
            raise UnsupportedError(f"Its mutants can't be screened: {stated.error.rstrip('.')}. {UNSCREENED_HINT}")
        small = [(sizes, spot_check(sizes)) for sizes in screens if sizes]
        # Few blocks of the stated grid were run. The reduced shape takes the same paths, and more of its blocks were.
        if small and small[0][0] == screens[0] and small[0][1].unsafe:
            return _screened(mutant, small[0][1])
        mutant.unsafe_on = [sizes for sizes, seen in small if seen != Observation()]
        return _screened(mutant, None)

    def _can_spot_check(self) -> bool:
        """An index can stay in bounds at every small size, and stray far at the stated one."""
        if self._workers.can.contains_faults or not any(self._matrix.plan.screens[:1]):
            return False
        original = self._workers.emulator.spot_check(self._matrix.audited.subject, {}, None)
        return not original.error and not original.unsafe

    def _swap(self, mutant: Mutant) -> Swap:
        return swap_for(self._matrix, mutant, self._build(mutant, self._plain_target))

    def _build(self, mutant: Mutant, target: Target) -> Built:
        return self._build_source(mutant.extension, mutant, target)

    def _build_source(self, index: int, mutant: Mutant | None, target: Target) -> Built:
        if self._sources[index].extension:
            return self._workers.emulator.compile(self._matrix, index, mutant, target)
        key = index, mutant.id if mutant else ""  # of a Python file, one build serves the screen and the GPU
        if key not in self._python_builds:
            self._python_builds[key] = self._workers.emulator.compile(self._matrix, index, mutant, self._workers.target)
        return self._python_builds[key]

    def _at(self, stage: str) -> list[Mutant]:
        return [mutant for mutant in self._matrix.mutants if mutant.stage == stage]

    def _save(self, mutants: list[Mutant]) -> None:
        self._workers.require_open()
        self._store.put_mutants(self._matrix.name, mutants)


def _screened(mutant: Mutant, crash: Observation | None) -> Mutant:
    mutant.stage = "crashing" if crash else "screened"
    mutant.detail = (crash.error or UNSAFE) if crash else ""
    return mutant
