"""Every rule, by family."""

from kernelgauge.mutate import arithmetic, boundary, indexing, precision, semantic, synchronization
from kernelgauge.mutate.rule import Family, Rule

CATALOGUE: dict[Family, list[Rule]] = {
    "arithmetic": arithmetic.RULES,
    "indexing": indexing.RULES,
    "semantic": semantic.RULES,
    "boundary": boundary.RULES,
    "synchronization": synchronization.RULES,
    "precision": precision.RULES,
}
FAMILIES = list(CATALOGUE)


def describe_rules() -> list[dict[str, str]]:
    return [
        {"id": rule.id, "family": family, "language": "cuda", "code": rule.code, "summary": rule.summary}
        for family, rules in CATALOGUE.items()
        for rule in rules
    ]
