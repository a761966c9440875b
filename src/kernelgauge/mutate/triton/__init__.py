"""Rules for Triton, over Python's syntax trees: a file for each family, and for each topic within one."""

from kernelgauge.mutate.rule import Family
from kernelgauge.mutate.triton import (
    arithmetic,
    boundary,
    gradients,
    indexing,
    lengths,
    online_softmax,
    packing,
    precision,
    quantisation,
    rounding,
    semantic,
    sentinels,
    synchronization,
    tables,
    tiles,
)
from kernelgauge.mutate.triton.rule import Rule, giving_way

__all__ = ["CATALOGUE", "Rule"]

CATALOGUE: dict[Family, list[Rule]] = {
    "arithmetic": arithmetic.RULES,
    "indexing": indexing.RULES + giving_way(*packing.RULES, *tables.RULES, *tiles.INDEXING),
    "semantic": semantic.RULES
    + giving_way(*quantisation.RULES, *online_softmax.RULES, *sentinels.RULES, *gradients.RULES),
    "boundary": boundary.RULES + giving_way(*lengths.RULES, *tiles.BOUNDARY),
    "synchronization": synchronization.RULES,
    "precision": precision.RULES + giving_way(*rounding.RULES),
}
