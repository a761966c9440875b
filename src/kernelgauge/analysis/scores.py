"""A run's counts, and each protocol's misses."""

import typing
from collections import Counter
from collections.abc import Sequence

import numpy
from msgspec import Struct

from kernelgauge.analysis import contrasts
from kernelgauge.analysis.blind_band import BlindBand, blind_band
from kernelgauge.analysis.checkers import CheckerScore, score_checkers
from kernelgauge.analysis.faults import DEPTHS, Fault, depth_of, faults_of, within
from kernelgauge.analysis.intervals import Interval, miss_interval
from kernelgauge.analysis.outcomes import Applied
from kernelgauge.analysis.survival import REASONS, Reason, why_missed
from kernelgauge.analysis.tallies import Tallier, Tally, Traits, coded, traits_of
from kernelgauge.analysis.witness import Pool, Status, status_given
from kernelgauge.run.records import Matrix, Run, Stream
from kernelgauge.run.spreading import each_problem
from kernelgauge.task.recipe import Sizes
from kernelgauge.trials.protocols import Protocol
from kernelgauge.trials.trial import CONTRACTS, Contract, Definition

_Statuses = Counter[tuple[Status | None, bool]]  # by status, and by whether it is a pair


class ProtocolScore(Struct):
    witnessed: int
    missed: int
    undecided: int
    miss_rate: float | None
    interval: Interval | None  # resampling problems
    grouped_interval: Interval | None  # resampling (kernel, rule, place), since library mutants repeat
    false_rejects: int
    inputs_tried: int  # on the original, over all problems: what the false rejects are out of
    invalid_inputs: int  # refused by the validity gate, and so not tried
    families: dict[str, Tally]
    rules: dict[str, Tally]
    problems: dict[str, Tally]
    depths: dict[str, Tally]
    reasons: dict[Reason, int]  # of the missed
    pools: dict[str, Tally]  # by "definition/contract"
    pairs: Tally  # faults at two places, which are in none of the above
    sweep: list[contrasts.SweepPoint] | None = None
    gain: contrasts.Gain | None = None
    false_reject_interval: Interval | None = None  # of false_rejects / inputs_tried, resampling problems
    idioms: dict[str, Tally] = {}
    bands: list[BlindBand] | None = None
    always_rejected: list[str] = []  # problems whose original it passes on no input, so that it can catch nothing
    without_always_rejected: "ProtocolScore | None" = None  # the same over the other problems, if there are any such


class Score(Struct):
    emulated: bool
    device: str
    witness: Definition
    contract: Contract
    counts: dict[str, int]
    pair_counts: dict[str, int]  # the same for faults at two places, which are in no other count
    pending: int  # mutants that an unfinished audit has yet to judge; they are in no count
    protocols: dict[str, ProtocolScore]
    shrunk: dict[str, Sizes]  # problems that were audited below their stated sizes
    refused: dict[str, str]  # problems that were not admitted, and why
    left_to_pytorch: dict[str, list[str]]  # by problem, the operators that hold no mutants
    checkers: dict[str, CheckerScore]  # by command: those that were run for real, on a sample
    unwitnessed_by_depth: dict[str, int] = {}
    too_large: dict[str, list[str]] = {}  # by problem, the functions that hold no mutants for their size
    not_reached: int = 0  # of the unwitnessed: nothing ran the code that they change
    left_out: dict[str, str] = {}  # a project's tests that play no part, and why


class _Judged(Struct):
    """What one protocol makes of one problem."""

    outcomes: dict[Contract, bytes]  # of each fault, coded
    reasons: list[Reason]
    false_rejects: int
    tried: int
    invalid: int
    sweep: list[contrasts.SweepPoint]
    gain: contrasts.Gain | None
    band: BlindBand | None


class _Problem(Struct):
    """All that a score needs of one problem, which is far less than its cells."""

    name: str
    statuses: _Statuses
    unwitnessed: Counter[str | None]  # by depth
    faults: list[Traits] | None  # None unless it is admitted
    judged: list[_Judged]  # by protocol
    checked: Matrix | None  # itself, if a user's checker has judged it
    not_reached: int = 0


def score_run(
    run: Run | Stream,
    protocols: Sequence[Protocol],
    witness: Definition,
    contract: Contract,
    *,
    sweep: bool = False,
    against: Protocol | None = None,
    bands: bool = False,
) -> Score:
    pool = witness, contract
    scorers = [_Scorer(each, pool, sweep, None if against == each else against, bands) for each in protocols]
    problems = each_problem(run, lambda matrix: _problem(matrix, scorers, pool))
    admitted = [each for each in problems if each.faults is not None]
    tallier = Tallier({each.name: each.faults or [] for each in admitted})
    statuses: _Statuses = sum((each.statuses for each in problems), Counter())
    subjects = {each.subject.problem.name: each for each in run.subjects}
    return Score(
        emulated=run.setting.emulated,
        device=run.setting.device,
        witness=witness,
        contract=contract,
        counts=_counts(statuses, pairs=False),
        pair_counts=_counts(statuses, pairs=True),
        pending=statuses[None, False] + statuses[None, True],
        protocols={
            scorer.protocol.name: _score_of(scorer, place, admitted, tallier) for place, scorer in enumerate(scorers)
        },
        shrunk={name: e.plan.sizes for name, e in subjects.items() if e.admitted and e.plan and e.plan.sizes},
        refused={name: each.refusal for name, each in subjects.items() if each.refusal},
        left_to_pytorch={
            name: each.graft.left_to_pytorch
            for name, each in subjects.items()
            if each.admitted and each.graft and each.graft.left_to_pytorch
        },
        checkers=score_checkers(Run(run.setting, [each.checked for each in problems if each.checked]), *pool),
        unwitnessed_by_depth={depth: sum(each.unwitnessed[depth] for each in problems) for depth in DEPTHS},
        too_large={name: e.plan.too_large for name, e in subjects.items() if e.plan and e.plan.too_large},
        not_reached=sum(each.not_reached for each in problems),
        left_out={test: why for e in subjects.values() if e.tested for test, why in e.tested.left_out.items()},
    )


def _score_of(scorer: "_Scorer", place: int, admitted: list[_Problem], tallier: Tallier) -> ProtocolScore:
    score = scorer.score([each.judged[place] for each in admitted], tallier)
    if score.always_rejected:
        rest = [each for each in admitted if each.name not in score.always_rejected]
        tallier = Tallier({each.name: each.faults or [] for each in rest})
        score.without_always_rejected = scorer.score([each.judged[place] for each in rest], tallier)
    return score


def _problem(matrix: Matrix, scorers: list["_Scorer"], pool: Pool) -> _Problem:
    audited = matrix.audited
    faults = faults_of(matrix) if audited.admitted else []
    problem = _Problem(matrix.name, Counter(), Counter(), None, [], matrix if audited.checkers else None)
    proven = {each.mutant.id for each in faults if pool in each.pools}
    for mutant in () if audited.refusal else matrix.mutants:
        status = status_given(mutant, witnessed=mutant.id in proven) if audited.admitted else None
        is_pair = mutant.mutation.second_rule is not None
        problem.statuses[status, is_pair] += 1
        if status == "unwitnessed" and not is_pair:
            problem.unwitnessed[depth_of(matrix, mutant)] += 1
            problem.not_reached += mutant.unreached
    if audited.admitted:
        problem.faults, problem.judged = list(map(traits_of, faults)), [each.judge(matrix, faults) for each in scorers]
    return problem


def _counts(statuses: _Statuses, *, pairs: bool) -> dict[str, int]:
    counts = {status: statuses[status, pairs] for status in typing.get_args(Status)}
    return {"generated": sum(counts.values()), **counts}


class _Scorer(Struct):
    protocol: Protocol
    pool: Pool
    sweep: bool
    base: Protocol | None
    bands: bool

    def judge(self, matrix: Matrix, faults: list[Fault]) -> _Judged:
        protocol, pool, contract = self.protocol, self.pool, self.pool[1]
        applied, mutants = Applied(protocol, matrix, contract), [each.mutant for each in faults]
        own = applied.outcomes(mutants)
        outcomes = dict.fromkeys(CONTRACTS, coded(own))
        if any(each.contract != "any" for each in protocol.inputs):
            outcomes |= {e: coded(Applied(protocol, matrix, e).outcomes(mutants)) for e in CONTRACTS if e != contract}
        missed = [each for each, outcome in zip(faults, own, strict=True) if outcome == "missed"]
        counted = within([(matrix, faults)], pool) if self.sweep or self.base else []
        return _Judged(
            outcomes=outcomes,
            reasons=[
                why_missed(matrix, e.mutant, applied, e.pools) for e in missed if pool in e.pools and not e.is_pair
            ],
            false_rejects=len(applied.false_rejects),
            tried=applied.tried,
            invalid=len(applied.invalid),
            sweep=contrasts.sweep(counted, protocol, contract) if self.sweep else [],
            gain=contrasts.gain(counted, protocol, self.base, contract) if self.base else None,
            band=blind_band(matrix, protocol) if self.bands else None,
        )

    def score(self, judged: list[_Judged], tallier: Tallier) -> ProtocolScore:
        by_contract = {c: numpy.frombuffer(b"".join(e.outcomes[c] for e in judged), numpy.int8) for c in CONTRACTS}
        outcomes, counted = by_contract[self.pool[1]], tallier.pools[self.pool] & ~tallier.pairs
        whole, reasons = tallier.whole(counted, outcomes), Counter(one for each in judged for one in each.reasons)
        false_rejects, tried = [each.false_rejects for each in judged], [each.tried for each in judged]
        problems = tallier.by_problem(counted, outcomes)
        score = ProtocolScore(
            witnessed=whole.witnessed,
            missed=whole.missed,
            undecided=whole.undecided,
            miss_rate=whole.missed / whole.witnessed if whole.witnessed else None,
            interval=whole.interval,
            grouped_interval=tallier.grouped_interval(counted, outcomes),
            false_rejects=sum(false_rejects),
            inputs_tried=sum(tried),
            invalid_inputs=sum(each.invalid for each in judged),
            families=tallier.by(tallier.families, counted, outcomes),
            rules={name: each for name, each in tallier.by(tallier.rules, counted, outcomes).items() if each.witnessed},
            problems=problems,
            depths=tallier.by(tallier.depths, counted, outcomes),
            reasons={reason: reasons[reason] for reason in REASONS},
            pools={
                "/".join(each): tallier.whole(mask & ~tallier.pairs, by_contract[each[1]])
                for each, mask in tallier.pools.items()
            },
            pairs=tallier.whole(tallier.pools[self.pool] & tallier.pairs, outcomes),
            false_reject_interval=miss_interval(false_rejects, tried),
            idioms=tallier.by(tallier.idioms, counted, outcomes),
            bands=[each.band for each in judged if each.band] if self.bands else None,
            always_rejected=[name for name, e in zip(problems, judged, strict=True) if 0 < e.false_rejects == e.tried],
        )
        # Each total starts from that of no problem, so that an empty run has one too.
        if self.sweep:
            sweeps = contrasts.sweep([], self.protocol, self.pool[1]), *(each.sweep for each in judged)
            score.sweep = [contrasts.total(points) for points in zip(*sweeps, strict=True)]
        if self.base:
            none = contrasts.gain([], self.protocol, self.base, self.pool[1])
            score.gain = contrasts.total([none, *(each.gain for each in judged if each.gain)])
        return score
