"""Faults at two places at once."""

import random
from collections.abc import Iterator, Sequence
from itertools import islice

from kernelgauge.mutate.mutations import Mutation

# How far apart two faults may lie, counted in mutations: among all of them, which is a few lines of one function, and
# among those of one rule, which is a mistake that was made again nearby.
_REACH = 40
_REACH_IN_RULE = 3
# After this many draws in a row that bring nothing new, the pairs are taken to be used up.
_PATIENCE = 2000


def pair_mutations(mutations: Sequence[Mutation], count: int, seed: int) -> list[Mutation]:
    """At most `count` pairs of one source's mutations. A larger sample starts with every smaller one."""
    singles = sorted((each for each in mutations if each.second_rule is None), key=Mutation.place)
    return list(islice(_pairs(singles, random.Random(seed)), count)) if singles else []


def _pairs(singles: list[Mutation], generator: random.Random) -> Iterator[Mutation]:
    def below(limit: int) -> int:  # `random` is the one method whose sequence Python promises to keep
        return int(generator.random() * limit)

    by_rule: dict[str, list[Mutation]] = {}
    rank_in_rule = []
    for mutation in singles:
        rank_in_rule.append(len(by_rule.setdefault(mutation.rule, [])))
        by_rule[mutation.rule].append(mutation)
    seen, misses = set(), 0
    while misses < _PATIENCE:
        misses += 1
        first = singles[rank := below(len(singles))]
        same_rule = (by_rule[first.rule], rank_in_rule[rank], _REACH_IN_RULE)
        pool, rank, reach = same_rule if below(2) else (singles, rank, _REACH)
        if later := pool[rank + 1 : rank + 1 + reach]:
            second = later[below(len(later))]
            if (first, second) not in seen and not _overlap(first, second):
                seen.add((first, second))
                misses = 0
                yield Mutation(first.rule, first.family, first.edits + second.edits, second.rule)


def _overlap(first: Mutation, second: Mutation) -> bool:
    """Edits that merely touch count too, since their order would matter."""
    return any(a.start <= b.end and b.start <= a.end for a in first.edits for b in second.edits)
