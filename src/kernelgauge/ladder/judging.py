"""Make the proposed recipes trials of the run, and have the audit's search fill their cells for the survivors."""

from kernelgauge.analysis.outcomes import Applied
from kernelgauge.audit.needs import Wanted
from kernelgauge.audit.progress import Progress
from kernelgauge.audit.search import Search
from kernelgauge.audit.swap import swap_for
from kernelgauge.audit.workers import Workers
from kernelgauge.errors import KernelgaugeError
from kernelgauge.ladder.records import Climb, Terms
from kernelgauge.ladder.results import proposed, survivors_of
from kernelgauge.problem.recipe import Sizes
from kernelgauge.run.records import Baseline, Matrix, Mutant
from kernelgauge.run.store import RunWriter


def judge_climb(
    matrix: Matrix, climb: Climb, terms: Terms, workers: Workers, store: RunWriter, progress: Progress
) -> None:
    """These trials are a protocol's, and so give no witness: a ladder never changes which mutants count."""
    rungs, survivors, plan = proposed(climb, terms), survivors_of(matrix, climb), matrix.plan
    for rung in rungs:
        plan.trials += Applied(rung, matrix, terms.contract).absent
    store.put_subject(matrix.audited)
    indices = sorted({index for rung in rungs for index in Applied(rung, matrix, terms.contract).trials})

    def record(index: int, baseline: Baseline) -> None:
        matrix.baselines[index] = baseline
        store.put_baseline(matrix.name, index, baseline)

    for index in indices if plan.screens and not workers.setting.emulated else ():
        sizes = plan.trials[index].recipe.sizes
        if sizes not in (plan.sizes, *plan.screens, *climb.screened):
            if refusal := screen_shape(matrix, survivors, sizes, workers):
                record(index, Baseline(invalid=refusal))
            else:
                store.put_mutants(matrix.name, survivors)
                climb.screened.append(sizes)

    builds = workers.emulator.pool.each(
        lambda mutant: (mutant.id, workers.emulator.compile(plan, mutant.extension, mutant, workers.target)), survivors
    )
    with workers.judge() as judge:
        Search(matrix, workers, judge, store, progress).search(dict(builds), Wanted(rungs))
        # The search skips an input once its rung has nothing left to kill. Its validity is still part of the result.
        for index in (each for each in indices if each not in matrix.baselines):
            try:
                baseline = judge.baseline(matrix.audited.subject, plan.trials[index])
            except KernelgaugeError as error:
                baseline = Baseline(invalid=str(error))
            record(index, baseline)


def screen_shape(matrix: Matrix, mutants: list[Mutant], sizes: Sizes, workers: Workers) -> str | None:
    """Mark the mutants that must not run on a GPU at these sizes. Returns the reason if even the original must not."""
    subject, emulator = matrix.audited.subject, workers.emulator
    original = emulator.spot_check(subject, sizes, None)
    if original.error or original.wild:
        return f"the original can't be screened at these sizes ({original.error or 'it strays outside its memory'})"

    def screen(mutant: Mutant) -> None:
        built = emulator.compile(matrix.plan, mutant.extension, mutant, workers.emulator_target)
        seen = emulator.spot_check(subject, sizes, swap_for(matrix, mutant, built))
        if (seen.wild or seen.error) and sizes not in mutant.wild_on:
            mutant.wild_on.append(sizes)

    list(emulator.pool.each(screen, mutants))
    return None
