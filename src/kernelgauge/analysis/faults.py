"""A run's proven faults, worked out once for every analysis."""

from msgspec import Struct

from kernelgauge.analysis.outcomes import Applied, Outcome
from kernelgauge.analysis.witness import Pool, witnesses_of
from kernelgauge.run.records import Matrix, Mutant, Run
from kernelgauge.trials.protocols import Protocol
from kernelgauge.trials.trial import Contract

DEPTHS = ("0-25%", "25-50%", "50-75%", "75-100%")


class Fault(Struct, frozen=True, gc=False):
    """A mutant with a witness under some definition and contract."""

    mutant: Mutant
    pools: dict[Pool, int]  # with the trial that proves it there
    # The same for one change to one library kernel, whichever problem it is in. A user's own mutants have their id.
    origin: str
    depth: str | None  # the quarter of its model that it is in, if the model has several sites

    @property
    def is_pair(self) -> bool:
        return self.mutant.mutation.second_rule is not None


Faults = list[tuple[Matrix, list[Fault]]]  # by admitted problem


def find_faults(run: Run) -> Faults:
    return [(matrix, faults_of(matrix)) for matrix in run.matrices if matrix.audited.admitted]


def within(faults: Faults, pool: Pool) -> Faults:
    """Those that count there. Faults at two places never do."""
    return [(matrix, [each for each in found if pool in each.pools and not each.is_pair]) for matrix, found in faults]


def judge(faults: Faults, protocol: Protocol, contract: Contract) -> tuple[list[Outcome], list[Applied]]:
    """Each fault's outcome, in order, and the protocol as applied to each problem."""
    applied = [Applied(protocol, matrix, contract) for matrix, _ in faults]
    pairs = zip(applied, faults, strict=True)
    return [one for each, (_, found) in pairs for one in each.outcomes(fault.mutant for fault in found)], applied


def faults_of(matrix: Matrix) -> list[Fault]:
    faults = []
    for mutant in matrix.mutants:
        if pools := witnesses_of(matrix, mutant):
            site = matrix.site_of(mutant)
            origin = f"{site.kernel}\n{mutant.mutation.rule}\n{mutant.diff}" if site else mutant.id
            faults.append(Fault(mutant, pools, origin, depth_of(matrix, mutant)))
    return faults


def depth_of(matrix: Matrix, mutant: Mutant) -> str | None:
    graft = matrix.audited.graft
    if not graft or len(graft.sites) < 2 or mutant.site is None:
        return None
    return DEPTHS[min(int(graft.sites[mutant.site].depth * len(DEPTHS)), len(DEPTHS) - 1)]
