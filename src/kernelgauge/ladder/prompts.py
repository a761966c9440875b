"""What each rung is told. A rung's prompt is the one below it, with one part more."""

import functools

import jinja2

from kernelgauge.ladder import space
from kernelgauge.ladder.records import Climb, Terms
from kernelgauge.run.records import Matrix
from kernelgauge.task.recipe import Recipe
from kernelgauge.trials.comparing import Compare

_MOST_KERNEL_CHARACTERS = 60_000  # about 15,000 tokens


def write_prompt(matrix: Matrix, climb: Climb, terms: Terms, rung: int) -> str:
    kernels, room = [], _MOST_KERNEL_CHARACTERS
    for extension in matrix.plan.extensions:  # in the model's order: to choose by the survivors would be a hint
        if room > 0:
            kernels.append(extension.cuda.strip()[:room])
        room -= len(extension.cuda.strip())
    return _template().render(
        rung=rung,
        terms=terms,
        problem=matrix.audited.subject.problem.source.strip(),
        kernels=kernels,
        kernels_cut=room < 0,
        shrunk=bool(matrix.plan.sizes),
        space=space.Space(matrix, terms.contract),
        limits=space,
        ceilings=_ceilings(matrix, terms.protocol.compare),
        diffs=[mutant.diff for mutant in matrix.mutants if mutant.id in climb.shown],
    )


def _ceilings(matrix: Matrix, compare: Compare) -> list[tuple[str, float | None, float | None]]:
    """For plain values, the largest scale known to be valid and the least known not to be.

    No other input of the witness search is told, since those are the answers.
    """
    ceilings = []
    for distribution in ("native", "normal"):
        scales: dict[bool, list[float]] = {True: [], False: []}
        for index, baseline in matrix.baselines.items():
            trial = matrix.plan.trials[index]
            plain = Recipe(distribution, trial.recipe.scale, sizes=matrix.plan.sizes)
            if trial.searched and trial.recipe == plain and plain.scale >= 1:
                scales[bool(baseline.cell and not compare.rejects(baseline.cell, baseline))].append(plain.scale)
        invalid = min(scales[False], default=None)
        valid = max((each for each in scales[True] if invalid is None or each < invalid), default=None)
        ceilings += [(distribution, valid, invalid)] * bool(valid or invalid)
    return ceilings


@functools.cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("kernelgauge.ladder", "")
    options = jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return options.get_template("prompt.md.jinja")
