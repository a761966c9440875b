"""All the figures of an evaluation, for the terminal, the JSON and the page alike."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import asdict

from kernelgauge.base.errors import NoAnswerError
from kernelgauge.evaluation import rates
from kernelgauge.evaluation.rates import Difference, Rates
from kernelgauge.evaluation.store import Evaluation, Outcome, Sample, natural_order


class Disagreements(Struct):
    """Between the benchmark's own check and ours, in samples."""

    known: int  # of which the benchmark's verdict is known
    passed: int  # by the benchmark's
    rejected_by_us: int  # of those
    causes: dict[str, int]  # of those rejections
    passed_only_by_us: int


class Model(Rates):
    unattempted: list[str]  # problems with no sample, which count as failed
    verdicts: dict[str, int]
    causes: dict[str, int]
    native: Disagreements
    passed_without_own_kernel: int
    by_level: dict[str, Rates]
    by_problem: dict[str, Rates]


class Comparison(Struct):
    first: str  # the one with the higher pass@1
    second: str
    pass_at_1: Difference
    fast_1: Difference | None


class Summary(Struct):
    device: str
    emulated: bool
    models: dict[str, Model]  # the highest pass@1 first
    comparisons: list[Comparison]  # of every two
    pending: int  # samples that are still to be checked, and in no figure
    shrunk: list[str]  # problems that the emulator ran below their stated sizes
    changed: list[str]  # problems that were edited between one model's checks and another's


def summarise(evaluation: Evaluation) -> Summary:
    index, outcomes = evaluation.index, evaluation.outcomes
    every = [each for found in index.models.values() for each in found]
    checked = {name: _by_problem(found, outcomes) for name, found in index.models.items()}
    # Where a model's samples of a problem are all still waiting, it has not failed that one.
    waiting = {problem for found in checked.values() for problem, each in found.items() if not each}
    levels = {each.problem: each.level for each in every if each.problem not in waiting}
    if not levels:
        raise NoAnswerError("No problem has been checked for every model yet. Repeat the evaluate command to go on.")
    levels = {problem: levels[problem] for problem in sorted(levels, key=natural_order)}
    models = {name: _model(found, levels, timed=not index.emulated) for name, found in checked.items()}
    models = dict(sorted(models.items(), key=lambda each: -each[1].pass_at["1"]))
    versions = Counter(problem for problem, _ in {(each.problem, each.problem_digest) for each in every})
    shrunk = {each.problem for each in every if each.key in outcomes and outcomes[each.key].shrunk_to}
    return Summary(
        device=index.device,
        emulated=index.emulated,
        models=models,
        comparisons=[_compare(*pair, models, timed=not index.emulated) for pair in itertools.combinations(models, 2)],
        pending=len(every) - sum(each.samples for each in models.values()),
        shrunk=[each for each in levels if each in shrunk],
        changed=[each for each in levels if versions[each] > 1],
    )


def short_of_samples(model: Model) -> list[str]:
    """The attempted problems that have the fewest samples, and so limit k. None if all have as many."""
    counts = {name: each.samples for name, each in model.by_problem.items() if each.samples}
    fewest = min(counts.values(), default=0)
    found = [name for name, count in counts.items() if count == fewest]
    return found if len(found) < len(counts) else []


def _by_problem(samples: list[Sample], outcomes: dict[str, Outcome]) -> dict[str, list[Outcome]]:
    found: dict[str, list[Outcome]] = defaultdict(list)
    for each in samples:
        found[each.problem] += [outcomes[each.key]] if each.key in outcomes else []
    return dict(found)


def _model(checked: dict[str, list[Outcome]], levels: dict[str, str], *, timed: bool) -> Model:
    outcomes = {problem: checked.get(problem, []) for problem in levels}
    ks = rates.ks_for(list(map(len, outcomes.values())))
    by_problem = {problem: rates.of_problem(each, ks, timed=timed) for problem, each in outcomes.items()}
    by_level = defaultdict(list)
    for problem, level in levels.items():
        by_level[level or "other"].append(by_problem[problem])
    every = [each for found in outcomes.values() for each in found]
    disputed = [each for each in every if each.passes_only_natively]
    return Model(
        **asdict(rates.averaged(list(by_problem.values()))),
        unattempted=[problem for problem, each in outcomes.items() if not each],
        verdicts=_counted(each.verdict for each in every),
        causes=_counted(each.cause for each in every),
        native=Disagreements(
            known=sum(each.native is not None for each in every),
            passed=sum(each.native.passed for each in every if each.native),
            rejected_by_us=len(disputed),
            causes=_counted(each.cause for each in disputed),
            passed_only_by_us=sum(each.fails_only_natively for each in every),
        ),
        passed_without_own_kernel=sum(each.passes_without_own_kernel for each in every),
        by_level={level: rates.averaged(each) for level, each in by_level.items() if any(levels.values())},
        by_problem=by_problem,
    )


def _compare(first: str, second: str, models: dict[str, Model], *, timed: bool) -> Comparison:
    def gap(p: str) -> Difference:
        return rates.paired(*([e.fast[p] or 0.0 for e in models[name].by_problem.values()] for name in (first, second)))

    return Comparison(first, second, gap("0"), gap("1") if timed else None)


def _counted(words: Iterable[str | None]) -> dict[str, int]:
    return dict(Counter(filter(None, words)).most_common())
