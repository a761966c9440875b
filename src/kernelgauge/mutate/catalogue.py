"""Every rule, by family."""

from collections.abc import Sequence

from kernelgauge.mutate import arithmetic, boundary, indexing, precision, semantic, synchronization
from kernelgauge.mutate.rule import Family, Rule, UserRule

CATALOGUE: dict[Family, list[Rule]] = {
    "arithmetic": arithmetic.RULES,
    "indexing": indexing.RULES,
    "semantic": semantic.RULES,
    "boundary": boundary.RULES,
    "synchronization": synchronization.RULES,
    "precision": precision.RULES,
}
FAMILIES = list(CATALOGUE)


def all_rules(extra_rules: Sequence[UserRule] = ()) -> list[tuple[Family, Rule]]:
    ours = [(family, rule) for family, rules in CATALOGUE.items() for rule in rules]
    return ours + [(each.family, each.compiled()) for each in extra_rules]


def describe_rules(extra_rules: Sequence[UserRule] = ()) -> list[dict[str, str]]:
    return [
        {"id": rule.id, "family": family, "language": rule.language, "code": rule.code, "summary": rule.summary}
        for family, rule in all_rules(extra_rules)
    ]
