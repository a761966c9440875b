"""Decide whether a subject can be audited, and on which inputs."""

from msgspec.structs import replace

from kernelgauge.analysis.witness import failure, is_valid
from kernelgauge.audit.trials import float_constants, plan_trials, screening_trial
from kernelgauge.audit.workers import Workers
from kernelgauge.base.errors import (
    BuildError,
    InputError,
    KernelgaugeError,
    NoAnswerError,
    TooSlowError,
    UnsupportedError,
)
from kernelgauge.devices.facts import UNSAFE
from kernelgauge.languages.catalogue import UNBUILT, imported_packages
from kernelgauge.languages.sources import KernelSource
from kernelgauge.mutate.languages import has_kernels, too_large_in
from kernelgauge.run.records import Audited, Grafted, Matrix, Plan, Subject
from kernelgauge.task.recipe import SHRINK_LEVELS, Recipe, Shapes, Sizes, describe_sizes, resized
from kernelgauge.task.task import Task
from kernelgauge.trials.plan import places_on
from kernelgauge.trials.trial import Baseline, Places, Trial

UNSCREENED_HINT = "If a hung or faulting kernel on this GPU is acceptable, add --unscreened."
_TOO_LARGE = (
    "The problem is too large for the emulator, and has no size constants that shrink it enough. "
    "Give it smaller sizes, or use a GPU."
)


def make_plan(subject: Subject, workers: Workers, *, screen: bool) -> Plan:
    if unbuilt := sorted(imported_packages(subject.code.source) & set(UNBUILT)):
        raise UnsupportedError(
            f"audit does not support {UNBUILT[unbuilt[0]].name}. `check` judges such a solution on a GPU."
        )
    if not screen:
        shapes = workers.emulator.shapes(subject.problem, workers.can)
        places = Places(
            {}, {}, [], shapes.has_weights, workloads=shapes.workloads, range=subject.problem.range, drawn=shapes.drawn
        )
        plan = _plan_for(subject.problem, places, screen=False)
        with workers.judge() as judge:
            return _with_kernels(subject, plan, judge.sources(subject, plan.trials[0]))
    try:
        shapes, stated, small = _affordable(subject, workers)
    except UnsupportedError as error:
        if workers.can.contains_faults:
            raise
        raise UnsupportedError(f"Its mutants can't be screened: {str(error).rstrip('.')}. {UNSCREENED_HINT}") from None
    # A solution may be tied to its shape, and is then not tried, or even launched, at others.
    works = workers.emulator.pool.each(lambda sizes: (sizes, _works_at(subject, sizes, workers)), shapes.edges)
    usable = [sizes for sizes, passed in works if passed]
    shapes.edges = [sizes for sizes in shapes.edges if sizes in usable]
    can_try = _works_at if workers.can.contains_faults else _can_spot_check
    shapes.workloads = [sizes for sizes in shapes.workloads if can_try(subject, sizes, workers)]
    plan = _plan_for(subject.problem, places_on(workers.can, subject.problem, shapes, stated, small), screen=True)
    return _with_kernels(subject, plan, workers.emulator.sources(subject, screening_trial(small)))


def _plan_for(task: Task, places: Places, *, screen: bool) -> Plan:
    trials, screens = plan_trials(places, float_constants(task)), [places.small, *places.edges] * screen
    return Plan(
        places.stated,
        trials,
        [],
        screens,
        forces_orders=places.forces_orders,
        workloads=places.workloads,
        range=places.range,
        drawn=places.drawn,
    )


def graft_and_plan(task: Task, workers: Workers, *, screen: bool) -> Audited:
    """The library's kernels work at any shape, so none need be tried first."""
    if task.format != "kernelbench" or task.backward:
        raise InputError(
            f"The library has kernels only for a KernelBench model's forward pass. Give {task.name} a --solution."
        )
    graft = workers.emulator.graft(task, workers.target)
    if not graft.sites:
        left = f" It leaves to PyTorch: {'; '.join(graft.left_to_pytorch)}." if graft.left_to_pytorch else ""
        raise NoAnswerError(f"The library has no kernel for any of its operators.{left} Give it a --solution.")
    shapes = workers.emulator.shapes(task, workers.can)
    if not workers.can.runs_stated_sizes and not shapes.stand_ins:
        raise UnsupportedError(_TOO_LARGE)
    plan = _plan_for(task, places_on(workers.can, task, shapes, next(iter(shapes.stand_ins), {})), screen=screen)
    # A model may be ill-conditioned, or not run at all, at a size that it was not written for.
    plan.trials = [replace(each, required=each.required and each.recipe.sizes == plan.sizes) for each in plan.trials]
    plan.extensions = graft.extensions
    audited = Audited(Subject(task, graft.solution), plan, graft=Grafted(graft.sites, graft.left_to_pytorch))
    # Side by side, or each worker that loads the solution would build them one after another, and run out of time.
    targets, matrix = {workers.target, *[workers.originals_target] * screen}, Matrix(audited, {}, [], {})
    builds = [(index, None, target) for index in range(len(plan.extensions)) for target in targets]
    list(workers.emulator.pool.each(lambda each: workers.emulator.compile(matrix, *each), builds))
    return audited


def require_correct(trial: Trial, baseline: Baseline) -> None:
    """Faults planted in a solution that is wrong already would prove nothing."""
    if baseline.invalid and trial.recipe == Recipe(sizes=trial.recipe.sizes):
        raise NoAnswerError(f"The problem can't be refereed on its own inputs: {baseline.invalid}.")
    if baseline.cell and (how := failure(baseline.cell, baseline.bounds)):
        fits = not baseline.cell.mismatch and not baseline.cell.observation.error
        order = f" in {trial.conditions.order_label}" if trial.conditions.order > 1 else ""
        raise NoAnswerError(
            f"The solution {'is not correct to begin with' if fits else 'does not work on this problem'}: "
            f"on {trial.recipe.describe()}{order}, {how.rstrip('.')}."
        )


def _affordable(subject: Subject, workers: Workers, level: int = 0) -> tuple[Shapes, Sizes, Sizes]:
    """With what stands in for the stated sizes, and the small ones."""
    shapes = workers.emulator.shapes(subject.problem, workers.can, level)
    try:
        if workers.can.runs_stated_sizes:
            return shapes, {}, _reduced_shape(subject, shapes.reduced, workers)
        stated = _reduced_shape(subject, shapes.stand_ins, workers)
        small = [each for each in shapes.reduced[:1] if each != stated and _works_at(subject, each, workers)]
        return shapes, stated, next(iter(small), stated)
    except TooSlowError:
        if level == SHRINK_LEVELS[-1]:
            raise
        return _affordable(subject, workers, level + 1)


def _reduced_shape(subject: Subject, candidates: list[Sizes], workers: Workers) -> Sizes:
    """The first small sizes at which the solution works on the emulator."""
    if not candidates:
        raise UnsupportedError(_TOO_LARGE)
    refusals: list[KernelgaugeError] = []
    for sizes in candidates:
        try:
            baseline = workers.emulator.baseline(subject, screening_trial(sizes))
            require_correct(screening_trial(sizes), baseline)
            if baseline.cell and baseline.cell.observation.unsafe and not workers.can.contains_faults:
                raise NoAnswerError(f"Even unchanged, {UNSAFE}. {UNSCREENED_HINT}")
            return sizes
        except (NoAnswerError, BuildError) as refusal:  # Triton compiles for each size
            refusals.append(refusal)
        except TooSlowError:
            if not refusals:
                raise
            break  # the rest are larger still
    if {} in candidates[: len(refusals)]:
        raise refusals[candidates.index({})]
    raise UnsupportedError(
        f"{refusals[0]} The problem was shrunk to fit the emulator, "
        "so it may instead be tied to the stated sizes: audit it at sizes that it supports."
    )


def _works_at(subject: Subject, sizes: Sizes, workers: Workers) -> bool:
    try:
        baseline = workers.emulator.baseline(subject, screening_trial(sizes))
    except KernelgaugeError:
        return False
    return is_valid(baseline) and bool(baseline.cell and not baseline.cell.observation.unsafe)


def _can_spot_check(subject: Subject, sizes: Sizes, workers: Workers) -> bool:
    """Another workload may launch kernels that no small shape does, so nothing else would screen their mutants."""
    seen = workers.emulator.spot_check(subject, sizes, None)
    return not seen.error and not seen.unsafe


def _with_kernels(subject: Subject, plan: Plan, used: list[KernelSource]) -> Plan:
    own = KernelSource("triton", subject.code.source)
    sources = [*used, own] if has_kernels(own) else used
    if not any(map(has_kernels, sources)):
        shrunk = resized(next(iter(plan.screens), {}))
        raise NoAnswerError(
            "The solution builds no CUDA kernel with load_inline and launches no Triton kernel, "
            "so there is nothing to plant faults in."
            + f" That was at {describe_sizes(shrunk)}: it may have kernels for the stated sizes alone."
            * bool(shrunk)
        )
    plan.too_large = [name for each in sources for name in too_large_in(each)]
    return plan.with_sources(sources)
