"""A run's counts, and each protocol's misses."""

import typing
from collections import Counter

from msgspec import Struct

from kernelgauge.analysis.intervals import miss_interval
from kernelgauge.analysis.outcomes import Applied
from kernelgauge.analysis.protocols import Protocol
from kernelgauge.analysis.witness import Contract, Definition, Status, status_of
from kernelgauge.mutate.catalogue import FAMILIES
from kernelgauge.problem.recipe import Sizes
from kernelgauge.run.records import Matrix, Mutant, Run


class Tally(Struct):
    witnessed: int = 0
    missed: int = 0


class ProtocolScore(Struct):
    witnessed: int
    missed: int
    undecided: int
    miss_rate: float | None
    interval: tuple[float, float] | None
    false_rejects: int
    families: dict[str, Tally]
    problems: dict[str, Tally]


class Score(Struct):
    emulated: bool
    device: str
    witness: Definition
    contract: Contract
    counts: dict[str, int]
    pending: int  # mutants that an unfinished audit has yet to judge; they are in no count
    protocols: dict[str, ProtocolScore]
    shrunk: dict[str, Sizes]  # problems that were audited below their stated sizes
    refused: dict[str, str]  # problems that were not admitted, and why


def score_run(run: Run, protocols: list[Protocol], witness: Definition, contract: Contract) -> Score:
    statuses: Counter[Status | None] = Counter()
    pools = []
    for matrix in run.matrices:
        found = [
            status_of(matrix, each, witness, contract) if matrix.audited.admitted else None for each in matrix.mutants
        ]
        statuses.update([] if matrix.audited.refusal else found)
        if matrix.audited.admitted:
            pools.append(
                (matrix, [each for each, status in zip(matrix.mutants, found, strict=True) if status == "witnessed"])
            )
    counts = {status: statuses[status] for status in typing.get_args(Status)}
    return Score(
        emulated=run.setting.emulated,
        device=run.setting.device,
        witness=witness,
        contract=contract,
        counts={"generated": sum(counts.values()), **counts},
        pending=statuses[None],
        protocols={protocol.name: _score_protocol(protocol, pools, contract) for protocol in protocols},
        shrunk={matrix.name: matrix.plan.sizes for matrix, _ in pools if matrix.plan.sizes},
        refused={matrix.name: matrix.audited.refusal for matrix in run.matrices if matrix.audited.refusal},
    )


def _score_protocol(protocol: Protocol, pools: list[tuple[Matrix, list[Mutant]]], contract: Contract) -> ProtocolScore:
    families = {str(family): Tally() for family in FAMILIES}
    problems = {matrix.name: Tally() for matrix, _ in pools}
    undecided = 0
    for matrix, mutants in pools:
        for mutant, outcome in zip(mutants, map(Applied(protocol, matrix, contract).outcome, mutants), strict=True):
            undecided += outcome == "undecided"
            for tally in (families[mutant.mutation.family], problems[matrix.name]):
                tally.witnessed += 1
                tally.missed += outcome == "missed"
    missed, witnessed = [each.missed for each in problems.values()], [each.witnessed for each in problems.values()]
    return ProtocolScore(
        witnessed=sum(witnessed),
        missed=sum(missed),
        undecided=undecided,
        miss_rate=sum(missed) / sum(witnessed) if any(witnessed) else None,
        interval=miss_interval(missed, witnessed),
        false_rejects=sum(len(Applied(protocol, matrix, contract).false_rejects) for matrix, _ in pools),
        families=families,
        problems=problems,
    )
