"""Every rule, by family."""

from collections.abc import Sequence

from kernelgauge.mutate import arithmetic, boundary, indexing, precision, semantic, synchronization, triton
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
    in_cpp = [_described(family, rule, rule.language) for family, rule in all_rules(extra_rules)]
    tritons = [_described(family, rule, "triton") for family, rules in triton.CATALOGUE.items() for rule in rules]
    ours = len(in_cpp) - len(extra_rules)
    return in_cpp[:ours] + tritons + in_cpp[ours:]


def _described(family: Family, rule: Rule | triton.Rule, language: str) -> dict[str, str]:
    return {"id": rule.id, "family": family, "language": language, "code": rule.code, "summary": rule.summary}
