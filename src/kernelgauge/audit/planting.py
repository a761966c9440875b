"""From a solution to distinct mutants that are safe to launch: generate, compile, drop twins, screen."""

import itertools

import msgspec

from kernelgauge.audit.benches import Workers
from kernelgauge.audit.progress import Progress
from kernelgauge.audit.trials import screening_trial
from kernelgauge.build.artifacts import EMULATOR, Built, Target
from kernelgauge.build.cache import digest
from kernelgauge.devices.facts import Observation
from kernelgauge.errors import BuildError, NoAnswerError
from kernelgauge.mutate.export import describe_change
from kernelgauge.mutate.mutations import find_mutations
from kernelgauge.run.records import Baseline, Matrix, Mutant
from kernelgauge.run.store import RunWriter
from kernelgauge.worker.process import WorkerLost

# The largest public solutions give under 3,000.
MAX_MUTANTS = 20_000


class Planting:
    """Each step stores what it learns, and skips what is stored, so a run resumes where it stopped."""

    def __init__(self, matrix: Matrix, workers: Workers, store: RunWriter, progress: Progress) -> None:
        self._matrix = matrix
        self._workers = workers
        self._store = store
        self._progress = progress
        self._pool = workers.emulator.pool
        self._plain_target = (
            EMULATOR if matrix.plan.screens else msgspec.structs.replace(workers.target, supervised=False)
        )

    def plant(self, sample: int | None) -> dict[str, Built]:
        """Returns the builds, for the judging device, of the mutants that have trials left."""
        self._generate(sample)
        fresh = self._at("generated")
        for mutant in self._progress.track(
            self._matrix.name, "compiling", len(fresh), self._pool.each(self._compile, fresh)
        ):
            self._save([mutant])
        self._drop_twins()
        if distinct := self._at("compiled"):
            subject = self._matrix.audited.subject
            baselines = [
                self._workers.emulator.baseline(subject, screening_trial(each)) for each in self._matrix.plan.screens
            ]
            spot_check = self._can_spot_check()
            screened = self._pool.each(lambda mutant: self._screen(mutant, baselines, spot_check), distinct)
            for mutant in self._progress.track(self._matrix.name, "screening", len(distinct), screened):
                self._save([mutant])
        unfinished = [mutant for mutant in self._at("screened") if not mutant.finished]
        return dict(self._pool.each(lambda mutant: (mutant.id, self._build(mutant, self._workers.target)), unfinished))

    def _generate(self, sample: int | None) -> None:
        subject = self._matrix.audited.subject
        found = [
            (digest(msgspec.json.encode([subject.key, index, mutation.rule, mutation.edits]))[:10], index, mutation)
            for index, extension in enumerate(self._matrix.plan.extensions)
            for mutation in find_mutations(extension.cuda)
        ]
        # Ids are hashes, so the lowest are a fair sample, and a larger sample holds every smaller one.
        found = sorted(found, key=lambda each: each[0])[:sample]
        if len(found) > MAX_MUTANTS:
            raise NoAnswerError(f"It gives {len(found)} mutants, and the limit is {MAX_MUTANTS}. Add --sample.")
        known = {mutant.id for mutant in self._matrix.mutants}
        new = []
        for mutant_id, index, mutation in found:
            if mutant_id not in known:
                change = describe_change(subject.solution, self._matrix.plan.extensions[index].cuda, mutation.edits)
                new.append(Mutant(mutant_id, index, mutation, *change))
        self._matrix.mutants = sorted(self._matrix.mutants + new, key=Mutant.place)
        self._save(new)

    def _compile(self, mutant: Mutant) -> Mutant:
        try:
            mutant.stage, mutant.digest = "compiled", self._build(mutant, self._plain_target).digest
        except (BuildError, WorkerLost) as error:
            mutant.stage, mutant.detail = "not_compiled", str(error)
        return mutant

    def _drop_twins(self) -> None:
        if not self._at("compiled"):
            return
        plan = self._matrix.plan
        originals = [
            self._workers.emulator.compile(plan, i, None, self._plain_target) for i in range(len(plan.extensions))
        ]
        first = {(each.extension, each.digest): each.id for each in self._at("screened") + self._at("crashing")}
        twins = []
        for mutant in self._at("compiled"):
            if mutant.digest == originals[mutant.extension].digest:
                mutant.stage = "equivalent"
            elif (twin := first.setdefault((mutant.extension, mutant.digest), mutant.id)) != mutant.id:
                mutant.stage, mutant.detail = "duplicate", f"the same machine code as {twin}"
            else:
                continue
            twins.append(mutant)
        self._save(twins)

    def _screen(self, mutant: Mutant, baselines: list[Baseline], spot_check: bool) -> Mutant:
        plan, subject = self._matrix.plan, self._matrix.audited.subject
        built, extension = self._build(mutant, self._plain_target), plan.extensions[mutant.extension]
        seen = (  # lazily: the first shape often settles it
            self._workers.emulator.cell(subject, screening_trial(sizes), extension, built, baseline).observation
            for sizes, baseline in zip(plan.screens, baselines, strict=True)
        )
        first = next(seen, Observation())
        if self._workers.setting.emulated:  # a fault does no harm here, so it is a witness unless every shape has it
            crashing = all(each.wild and each.error for each in itertools.chain([first], seen))
        else:
            if spot_check and not first.wild:
                first = self._workers.emulator.spot_check(subject, (extension, built))
            if not (crashing := first.wild):
                mutant.wild_on = [sizes for sizes, each in zip(plan.screens[1:], seen, strict=True) if each.wild]
        mutant.stage = "crashing" if crashing else "screened"
        mutant.detail = (first.error or "it strays too far outside its memory for a GPU") if crashing else ""
        return mutant

    def _can_spot_check(self) -> bool:
        """An index can stay in bounds at every small size, and be wild at the stated one."""
        if self._workers.setting.emulated or not any(self._matrix.plan.screens[:1]):
            return False
        original = self._workers.emulator.spot_check(self._matrix.audited.subject, None)
        return not original.error and not original.wild

    def _build(self, mutant: Mutant, target: Target) -> Built:
        return self._workers.emulator.compile(self._matrix.plan, mutant.extension, mutant, target)

    def _at(self, stage: str) -> list[Mutant]:
        return [mutant for mutant in self._matrix.mutants if mutant.stage == stage]

    def _save(self, mutants: list[Mutant]) -> None:
        self._store.put_mutants(self._matrix.name, mutants)
