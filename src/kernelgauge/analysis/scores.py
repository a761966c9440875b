"""A run's counts, and each protocol's misses."""

import itertools
import typing
from collections import Counter
from collections.abc import Sequence

import numpy
from msgspec import Struct

from kernelgauge.analysis import contrasts
from kernelgauge.analysis.checkers import CheckerScore, score_checkers
from kernelgauge.analysis.faults import Faults, find_faults, judge, within
from kernelgauge.analysis.intervals import Interval
from kernelgauge.analysis.protocols import Protocol
from kernelgauge.analysis.survival import REASONS, Reason, why_missed
from kernelgauge.analysis.tallies import Tallier, Tally
from kernelgauge.analysis.witness import CONTRACTS, Contract, Definition, Pool, Status, status_given
from kernelgauge.problem.recipe import Sizes
from kernelgauge.run.records import Run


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


def score_run(
    run: Run,
    protocols: Sequence[Protocol],
    witness: Definition,
    contract: Contract,
    *,
    sweep: bool = False,
    against: Protocol | None = None,
) -> Score:
    faults, pool = find_faults(run), (witness, contract)
    tallier = Tallier(faults)
    scores = {each.name: _score_protocol(each, faults, pool, tallier) for each in protocols}
    for each in protocols:
        if sweep:
            scores[each.name].sweep = contrasts.sweep(within(faults, pool), each, contract)
        if against and against != each:
            scores[each.name].gain = contrasts.gain(within(faults, pool), each, against, contract)
    statuses = _statuses(run, faults, pool)
    return Score(
        emulated=run.setting.emulated,
        device=run.setting.device,
        witness=witness,
        contract=contract,
        counts=_counts(statuses, pairs=False),
        pair_counts=_counts(statuses, pairs=True),
        pending=statuses[None, False] + statuses[None, True],
        protocols=scores,
        shrunk={matrix.name: matrix.plan.sizes for matrix, _ in faults if matrix.plan.sizes},
        refused={matrix.name: matrix.audited.refusal for matrix in run.matrices if matrix.audited.refusal},
        left_to_pytorch={
            matrix.name: graft.left_to_pytorch
            for matrix, _ in faults
            if (graft := matrix.audited.graft) and graft.left_to_pytorch
        },
        checkers=score_checkers(run, witness, contract),
    )


def _statuses(run: Run, faults: Faults, pool: Pool) -> Counter[tuple[Status | None, bool]]:
    """By status, and by whether it is a pair."""
    proven = {matrix.name: {each.mutant.id for each in found if pool in each.pools} for matrix, found in faults}
    statuses: Counter[tuple[Status | None, bool]] = Counter()
    for matrix in (each for each in run.matrices if not each.audited.refusal):
        ids = proven.get(matrix.name)
        for mutant in matrix.mutants:
            status = None if ids is None else status_given(mutant, witnessed=mutant.id in ids)
            statuses[status, mutant.mutation.second_rule is not None] += 1
    return statuses


def _counts(statuses: Counter[tuple[Status | None, bool]], *, pairs: bool) -> dict[str, int]:
    counts = {status: statuses[status, pairs] for status in typing.get_args(Status)}
    return {"generated": sum(counts.values()), **counts}


def _score_protocol(protocol: Protocol, faults: Faults, pool: Pool, tallier: Tallier) -> ProtocolScore:
    same_for_both = all(each.contract == "any" for each in protocol.inputs)
    own, applied = judge(faults, protocol, pool[1])
    outcomes = numpy.array(own, dtype=str)
    by_contract = {
        each: outcomes if same_for_both or each == pool[1] else numpy.array(judge(faults, protocol, each)[0], dtype=str)
        for each in CONTRACTS
    }
    counted = tallier.pools[pool] & ~tallier.pairs
    whole = tallier.whole(counted, outcomes)
    every = ((matrix, fault, each) for (matrix, found), each in zip(faults, applied, strict=True) for fault in found)
    missed = itertools.compress(every, (counted & (outcomes == "missed")).tolist())
    reasons = Counter(why_missed(matrix, fault.mutant, each, fault.pools) for matrix, fault, each in missed)
    return ProtocolScore(
        witnessed=whole.witnessed,
        missed=whole.missed,
        undecided=whole.undecided,
        miss_rate=whole.missed / whole.witnessed if whole.witnessed else None,
        interval=whole.interval,
        grouped_interval=tallier.grouped_interval(counted, outcomes),
        false_rejects=sum(len(each.false_rejects) for each in applied),
        inputs_tried=sum(each.tried for each in applied),
        invalid_inputs=sum(len(each.invalid) for each in applied),
        families=tallier.by(tallier.families, counted, outcomes),
        rules={name: each for name, each in tallier.by(tallier.rules, counted, outcomes).items() if each.witnessed},
        problems=tallier.by_problem(counted, outcomes),
        depths=tallier.by(tallier.depths, counted, outcomes),
        reasons={reason: reasons[reason] for reason in REASONS},
        pools={
            "/".join(each): tallier.whole(mask & ~tallier.pairs, by_contract[each[1]])
            for each, mask in tallier.pools.items()
        },
        pairs=tallier.whole(tallier.pools[pool] & tallier.pairs, outcomes),
    )
