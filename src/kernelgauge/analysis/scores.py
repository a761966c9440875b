"""A run's counts, and each protocol's misses."""

import typing
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from kernelgauge.analysis import contrasts
from kernelgauge.analysis.checkers import CheckerScore, score_checkers
from kernelgauge.analysis.faults import DEPTHS, Fault, Faults, depth_of, faults_of, within
from kernelgauge.analysis.intervals import Interval, miss_interval
from kernelgauge.analysis.outcomes import Applied, Outcome
from kernelgauge.analysis.protocols import Protocol
from kernelgauge.analysis.survival import REASONS, Reason, why_missed
from kernelgauge.analysis.tallies import Tallier, Tally, coded
from kernelgauge.analysis.witness import CONTRACTS, Contract, Definition, Pool, Status, status_given
from kernelgauge.problem.recipe import Sizes
from kernelgauge.run.records import Matrix, Run, Stream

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
    bands: list[contrasts.BlindBand] | None = None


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
    scorers = [_Scorer(each, pool, sweep=sweep, against=against, bands=bands) for each in protocols]
    matrices: list[Matrix] = []
    faults: Faults = []
    for matrix in run.matrices:
        # Without its cells, so that the next problem's take their memory.
        matrices.append(matrix if matrix.audited.checkers else replace(matrix, baselines={}, cells={}))
        if matrix.audited.admitted:
            found = faults_of(matrix)
            faults.append((matrices[-1], found))
            for scorer in scorers:
                scorer.add(matrix, found)
    tallier, (statuses, unwitnessed) = Tallier(faults), _statuses(matrices, faults, pool)
    return Score(
        emulated=run.setting.emulated,
        device=run.setting.device,
        witness=witness,
        contract=contract,
        counts=_counts(statuses, pairs=False),
        pair_counts=_counts(statuses, pairs=True),
        pending=statuses[None, False] + statuses[None, True],
        protocols={each.protocol.name: each.score(tallier) for each in scorers},
        shrunk={matrix.name: matrix.plan.sizes for matrix, _ in faults if matrix.plan.sizes},
        refused={matrix.name: matrix.audited.refusal for matrix in matrices if matrix.audited.refusal},
        left_to_pytorch={
            matrix.name: graft.left_to_pytorch
            for matrix, _ in faults
            if (graft := matrix.audited.graft) and graft.left_to_pytorch
        },
        checkers=score_checkers(Run(run.setting, matrices), witness, contract),
        unwitnessed_by_depth={depth: unwitnessed[depth] for depth in DEPTHS},
    )


def _statuses(matrices: list[Matrix], faults: Faults, pool: Pool) -> tuple[_Statuses, Counter[str | None]]:
    """And the depths of the unwitnessed."""
    proven = {matrix.name: {each.mutant.id for each in found if pool in each.pools} for matrix, found in faults}
    statuses: _Statuses = Counter()
    unwitnessed: Counter[str | None] = Counter()
    for matrix in (each for each in matrices if not each.audited.refusal):
        ids = proven.get(matrix.name)
        for mutant in matrix.mutants:
            status = None if ids is None else status_given(mutant, witnessed=mutant.id in ids)
            is_pair = mutant.mutation.second_rule is not None
            statuses[status, is_pair] += 1
            if status == "unwitnessed" and not is_pair:
                unwitnessed[depth_of(matrix, mutant)] += 1
    return statuses, unwitnessed


def _counts(statuses: _Statuses, *, pairs: bool) -> dict[str, int]:
    counts = {status: statuses[status, pairs] for status in typing.get_args(Status)}
    return {"generated": sum(counts.values()), **counts}


class _Scorer:
    """Gathers what one protocol makes of each problem in turn."""

    def __init__(self, protocol: Protocol, pool: Pool, *, sweep: bool, against: Protocol | None, bands: bool) -> None:
        self.protocol, self._pool, self._base = protocol, pool, against
        self._same_for_both = all(each.contract == "any" for each in protocol.inputs)
        self._outcomes: dict[Contract, list[Outcome]] = {each: [] for each in CONTRACTS}
        self._reasons: Counter[Reason] = Counter()
        self._false_rejects: list[int] = []
        self._tried: list[int] = []
        self._invalid = 0
        self._sweep = contrasts.sweep([], protocol, pool[1]) if sweep else None
        self._gain = contrasts.gain([], protocol, against, pool[1]) if against and against != protocol else None
        self._bands: list[contrasts.BlindBand] | None = [] if bands else None

    def add(self, matrix: Matrix, faults: list[Fault]) -> None:
        protocol, pool, contract = self.protocol, self._pool, self._pool[1]
        applied, mutants = Applied(protocol, matrix, contract), [each.mutant for each in faults]
        own = applied.outcomes(mutants)
        for other, outcomes in self._outcomes.items():
            same = other == contract or self._same_for_both
            outcomes += own if same else Applied(protocol, matrix, other).outcomes(mutants)
        for fault, outcome in zip(faults, own, strict=True):
            if outcome == "missed" and pool in fault.pools and not fault.is_pair:
                self._reasons[why_missed(matrix, fault.mutant, applied, fault.pools)] += 1
        self._false_rejects.append(len(applied.false_rejects))
        self._tried.append(applied.tried)
        self._invalid += len(applied.invalid)
        if self._sweep:
            points = contrasts.sweep(within([(matrix, faults)], pool), protocol, contract)
            self._sweep = [contrasts.added(*pair) for pair in zip(self._sweep, points, strict=True)]
        if self._gain and self._base:
            gain = contrasts.gain(within([(matrix, faults)], pool), protocol, self._base, contract)
            self._gain = contrasts.added(self._gain, gain)
        if self._bands is not None and (band := contrasts.blind_band(matrix, protocol)):
            self._bands.append(band)

    def score(self, tallier: Tallier) -> ProtocolScore:
        by_contract = {contract: coded(each) for contract, each in self._outcomes.items()}
        outcomes, counted = by_contract[self._pool[1]], tallier.pools[self._pool] & ~tallier.pairs
        whole = tallier.whole(counted, outcomes)
        return ProtocolScore(
            witnessed=whole.witnessed,
            missed=whole.missed,
            undecided=whole.undecided,
            miss_rate=whole.missed / whole.witnessed if whole.witnessed else None,
            interval=whole.interval,
            grouped_interval=tallier.grouped_interval(counted, outcomes),
            false_rejects=sum(self._false_rejects),
            inputs_tried=sum(self._tried),
            invalid_inputs=self._invalid,
            families=tallier.by(tallier.families, counted, outcomes),
            rules={name: each for name, each in tallier.by(tallier.rules, counted, outcomes).items() if each.witnessed},
            problems=tallier.by_problem(counted, outcomes),
            depths=tallier.by(tallier.depths, counted, outcomes),
            reasons={reason: self._reasons[reason] for reason in REASONS},
            pools={
                "/".join(each): tallier.whole(mask & ~tallier.pairs, by_contract[each[1]])
                for each, mask in tallier.pools.items()
            },
            pairs=tallier.whole(tallier.pools[self._pool] & tallier.pairs, outcomes),
            sweep=self._sweep,
            gain=self._gain,
            false_reject_interval=miss_interval(self._false_rejects, self._tried),
            idioms=tallier.by(tallier.idioms, counted, outcomes),
            bands=self._bands,
        )
