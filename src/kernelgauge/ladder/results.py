"""What each rung killed, from the stored answers and cells alone."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import asdict

from kernelgauge.analysis.intervals import Interval, miss_interval
from kernelgauge.analysis.outcomes import Applied
from kernelgauge.devices.facts import Conditions
from kernelgauge.ladder.records import RUNGS, Climb, Flaw, Ladder, Terms
from kernelgauge.run.records import Matrix, Mutant, Setting
from kernelgauge.task.recipe import Recipe
from kernelgauge.trials.protocols import Protocol
from kernelgauge.trials.trial import Contract, Definition, Places, Trial


class Proposed(Protocol, frozen=True, kw_only=True):
    """A rung, as a checker for one problem: its recipes, with the protocol's comparison."""

    recipes: tuple[Recipe, ...]

    def __post_init__(self) -> None:
        """Unlike a protocol's file, it may have no inputs."""

    def trials(self, places: Places, contract: Contract) -> list[Trial]:
        return [Trial(each, Conditions(poison=self.prefill == "nan"), for_protocols=True) for each in self.recipes]


class Kills(Struct):
    survivors: int
    killed: int
    undecided: int  # kept off the GPU at a proposed shape, or beyond what the stored facts can settle
    rate: float | None
    interval: Interval | None


class Rejection(Struct):
    problem: str
    flaw: str
    detail: str


class RungResult(Kills):
    rung: int
    knowledge: str
    not_shown: Kills  # over the survivors that the last rung's prompt doesn't show
    valid_inputs: int
    false_rejects: int  # the original fails the protocol's comparison there
    invalid_inputs: int  # refused by the validity gate
    flaws: dict[Flaw, int]
    rejections: list[Rejection]
    problems: dict[str, int]  # the kills in each


class LadderResult(Struct):
    emulated: bool
    device: str
    protocol: str
    witness: Definition
    contract: Contract
    inputs: int
    model: str
    problems: dict[str, int]  # the survivors of each that has all four rungs; only these are in `rungs`
    waiting: list[str]  # problems that lack an answer
    rungs: list[RungResult]


def proposed(climb: Climb, terms: Terms) -> list[Proposed]:
    compare, prefill = terms.protocol.compare, terms.protocol.prefill
    return [
        Proposed(name=f"rung {rung}", compare=compare, prefill=prefill, recipes=tuple(climb.answers[rung].recipes))
        for rung in range(len(RUNGS))
    ]


def is_answered(climb: Climb) -> bool:
    return all(rung in climb.answers for rung in range(len(RUNGS)))


def survivors_of(matrix: Matrix, climb: Climb) -> list[Mutant]:
    """Without one that has since harmed a GPU: the run no longer counts it."""
    wanted = set(climb.survivors)
    return [each for each in matrix.mutants if each.id in wanted and each.stage == "screened"]


def lacks_cells(matrix: Matrix, climb: Climb, terms: Terms) -> bool:
    survivors, trials = survivors_of(matrix, climb), matrix.plan.trials
    for rung in proposed(climb, terms):
        applied = Applied(rung, matrix, terms.contract)
        if applied.absent or any(index not in matrix.baselines for index in applied.trials):
            return True
        if any(trials[i].recipe.sizes not in each.unsafe_on for each in survivors for i in applied.open_trials(each)):
            return True
    return False


def score_ladder(ladder: Ladder, matrices: list[Matrix], setting: Setting) -> LadderResult:
    terms = ladder.terms
    done = [(each, ladder.climbs[each.name]) for each in matrices if is_answered(ladder.climbs[each.name])]
    return LadderResult(
        emulated=setting.emulated,
        device=setting.device,
        protocol=terms.protocol.name,
        witness=terms.witness,
        contract=terms.contract,
        inputs=terms.inputs,
        model=ladder.model,
        problems={matrix.name: len(survivors_of(matrix, climb)) for matrix, climb in done},
        waiting=[each.name for each in matrices if not is_answered(ladder.climbs[each.name])],
        rungs=[_score_rung(rung, done, terms) for rung in range(len(RUNGS))],
    )


def _score_rung(rung: int, done: list[tuple[Matrix, Climb]], terms: Terms) -> RungResult:
    applied = [Applied(proposed(climb, terms)[rung], matrix, terms.contract) for matrix, climb in done]
    every, not_shown, rejections = [], [], []
    for (matrix, climb), each in zip(done, applied, strict=True):
        survivors = survivors_of(matrix, climb)
        shown = {mutant.diff for mutant in matrix.mutants if mutant.id in climb.shown}  # at whichever site
        every.append(Counter[str](each.outcome(mutant) for mutant in survivors))
        not_shown.append(Counter[str](each.outcome(mutant) for mutant in survivors if mutant.diff not in shown))
        rejections += [Rejection(matrix.name, c.flaw, c.detail) for c in climb.answers[rung].complaints]
        for index in each.invalid + each.false_rejects:
            why, recipe = matrix.baselines[index].invalid, matrix.plan.trials[index].recipe
            detail = f"{recipe.describe(matrix.plan.sizes)}: {why or 'the correct solution fails there'}"
            rejections.append(Rejection(matrix.name, "invalid_input" if why else "false_reject", detail))
    return RungResult(
        **asdict(_kills(every)),
        rung=rung,
        knowledge=RUNGS[rung],
        not_shown=_kills(not_shown),
        valid_inputs=sum(len(each.fair) for each in applied),
        false_rejects=sum(len(each.false_rejects) for each in applied),
        invalid_inputs=sum(len(each.invalid) for each in applied),
        flaws=dict(Counter(each.flaw for _, climb in done for each in climb.answers[rung].complaints)),
        rejections=rejections,
        problems={matrix.name: outcomes["caught"] for (matrix, _), outcomes in zip(done, every, strict=True)},
    )


def _kills(by_problem: list[Counter[str]]) -> Kills:
    killed, survivors = [each["caught"] for each in by_problem], [each.total() for each in by_problem]
    rate = sum(killed) / sum(survivors) if sum(survivors) else None
    undecided = sum(each["undecided"] for each in by_problem)
    return Kills(sum(survivors), sum(killed), undecided, rate, miss_interval(killed, survivors))
