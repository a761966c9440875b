"""The kinds of fault that "Measuring the Checker" could not express, so that they can be counted apart."""

from kernelgauge.mutate.indexing import fragments, warps, wavefronts
from kernelgauge.mutate.synchronization import pipelines

OTHER = "other"
_RULES = {
    "tensor cores": [each.id for each in fragments.RULES],
    "double buffering": [each.id for each in pipelines.RULES],
    "warp idioms": [
        # The study has a wrong warp size, and a barrier that is weakened to a warp's.
        *(each.id for each in (*warps.RULES, *wavefronts.RULES) if each.id != "halve-warp-size"),
        *("remove-syncwarp", "drop-volatile", "half-shuffle"),
    ],
}
IDIOMS = (*_RULES, OTHER)
_BY_RULE = {rule: idiom for idiom, rules in _RULES.items() for rule in rules}


def idiom_of(rule: str) -> str:
    return _BY_RULE.get(rule, OTHER)
