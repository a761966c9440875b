"""Which mutants a subject gets."""

import collections
import difflib
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from kernelgauge.audit.benches import Benches
from kernelgauge.base.cache import digest
from kernelgauge.base.errors import InputError, NoAnswerError
from kernelgauge.mutate.catalogue import describe_rules
from kernelgauge.mutate.export import describe_change
from kernelgauge.mutate.mutations import Mutation
from kernelgauge.mutate.pairs import pair_mutations
from kernelgauge.mutate.rule import UserRule
from kernelgauge.run.records import Matrix, Mutant

# The largest public solutions give under 3,000. A deep network gives more, and is sampled.
MAX_MUTANTS = 20_000


@dataclass(frozen=True)
class Faults:
    sample: int | None = None  # of a subject's faults at one place
    pairs: int = 0  # faults at two places, beyond those
    user_rules: tuple[UserRule, ...] = ()
    only_rules: tuple[str, ...] = ()  # none: all
    by_site: bool = False  # a sample takes from each site of a grafted solution in turn

    def __post_init__(self) -> None:
        known = [rule["id"] for rule in describe_rules(self.user_rules)]
        for unknown in (each for each in self.only_rules if each not in known):
            near = "".join(f" Did you mean {each}?" for each in difflib.get_close_matches(unknown, known, 1))
            raise InputError(f"There is no rule {unknown!r}.{near} `kernelgauge rules` lists them.")


def new_mutants(matrix: Matrix, faults: Faults, benches: Benches) -> list[Mutant]:
    """Ids are hashes, so the lowest are a fair sample, and a larger sample holds every smaller one."""
    if faults.sample == 0 == faults.pairs:
        return []
    found = sorted(_every_mutant(matrix, faults, benches), key=lambda each: each.id)
    singles = [each for each in found if not each.mutation.second_rule]
    singles = (_site_by_site(singles) if faults.by_site else singles)[: faults.sample]
    if len(singles) > MAX_MUTANTS and not matrix.audited.graft:
        raise NoAnswerError(f"It gives {len(singles)} mutants, and the limit is {MAX_MUTANTS}. Add --sample.")
    pairs = [each for each in found if each.mutation.second_rule][: faults.pairs]
    known = {mutant.id for mutant in matrix.mutants}
    new = [mutant for mutant in singles[:MAX_MUTANTS] + pairs if mutant.id not in known]
    sources = matrix.plan.sources
    for mutant in new:
        source = sources[mutant.extension]
        file = source.text if source.module else matrix.audited.subject.code.source
        mutant.line, mutant.diff = describe_change(file, source.text, mutant.mutation.edits)
    return new


def _site_by_site(mutants: list[Mutant]) -> list[Mutant]:
    """Or a convolution, with ten times the faults of an activation, would take most of a sample."""
    taken = collections.Counter[int | None]()
    turns = {}
    for mutant in mutants:
        turns[mutant.id] = taken[mutant.site], digest(str(mutant.site).encode())
        taken[mutant.site] += 1
    return sorted(mutants, key=lambda each: turns[each.id])


def _every_mutant(matrix: Matrix, faults: Faults, benches: Benches) -> Iterator[Mutant]:
    key, graft = matrix.audited.subject.key, matrix.audited.graft
    sources = [replace(each, extension=None) for each in matrix.plan.sources]  # flags change no mutation
    found = dict(
        benches.pool.each(
            lambda each: (each, _chosen(benches.mutations(each, faults.user_rules), faults)), set(sources)
        )
    )
    mutations = [found[each] for each in sources]
    places: list[tuple[int, int | None]] = [(index, None) for index in range(len(mutations))]
    if graft:
        places = [(site.extension, index) for index, site in enumerate(graft.sites)]
    for extension, site in places:
        for mutation in mutations[extension]:
            identity = [key, extension if site is None else site, mutation.rule, mutation.edits]
            yield Mutant(digest(msgspec.json.encode(identity))[:10], extension, mutation, None, "", site=site)


def _chosen(singles: list[Mutation], faults: Faults) -> list[Mutation]:
    singles = [each for each in singles if each.rule in faults.only_rules or not faults.only_rules]
    return singles + pair_mutations(singles, faults.pairs, seed=0)
