"""Writes docs/rules.md from the catalogue."""

from pathlib import Path

from kernelgauge.mutate import triton, user_rules
from kernelgauge.mutate.catalogue import CATALOGUE

PAGE = Path(__file__).parents[2] / "docs/rules.md"

EXAMPLE = """format = 1

[[rule]]
id = "max-to-first"
family = "semantic"
summary = "a maximum keeps its first operand"
match = "fmaxf($a, $b)"
replace = "$a"
on = "floats"
"""

MANUAL = f"""# Rules

A rule is a mistake that a programmer could make. It changes device code, or the host code that prepares a launch.
There are {sum(map(len, CATALOGUE.values()))} for CUDA and HIP, and {sum(map(len, triton.CATALOGUE.values()))} for Triton, in six families.
This page is generated from them, and `kernelgauge rules` lists the same.

## Your own rules

Write them in a TOML file. `kernelgauge rules --rules FILE` checks and lists them, and `kernelgauge audit --rules FILE`
plants them beside ours, in C++.

```toml
{EXAMPLE}```

| Key | What it holds |
|---|---|
| `id` | Small letters, digits and hyphens. It must differ from every other rule's. |
| `family`, `summary` | One of the six below, in small letters; and a line that says what changes |
| `match` | One C++ expression, or one statement that ends in `;` or `}}` |
| `replace` | The same kind of thing, with any of `match`'s placeholders. `;` removes a statement. |
| `on` | Optional. `floats` or `indices`: the kind of value that is computed, assigned or compared. The default is `any`. |
| `code` | Optional. `launch` for launches, and what their grids and blocks are computed from. The default is `device`. |

- `$a` stands for any expression, and `$a;` for any statement. Used twice, it must be the same code both times.
- Patterns match syntax trees, so spacing, comments and parentheses don't matter. Macros are not expanded.
- `1` matches `1.0f`, `max` matches `std::max`, and the operands of `+`, `*`, `==` and `!=` match in either order.
- The replacement gets the parentheses that it needs. Where one of our rules makes the same mutant, it counts as yours.
- A file holds at most {user_rules.MAX_RULES:,} rules, and a pattern at most {user_rules.MAX_PATTERN_CHARACTERS} characters.

## Faults at two places

`kernelgauge audit --pairs N` adds up to N mutants a problem that hold two faults each, and scores report them apart.
The two lie near each other, where they could be one mistake or hide each other: either the same rule again, or any
rule within a few lines. The sample is the same every time, and a larger one holds every smaller one.

## Where a rule applies

A rule leaves out places where its change is harmless by construction: `>` stays where both branches agree at the tie, and
a barrier moves only past a statement that may race. A rule with a limit takes so many places in each function, evenly spread.
"""


def render():
    lines = MANUAL.splitlines()
    escaped = str.maketrans({"|": "\\|", "*": "\\*", "_": "\\_", "<": "\\<"})
    tables = {family.capitalize(): rules for family, rules in CATALOGUE.items()}
    tables |= {f"Triton: {family}": rules for family, rules in triton.CATALOGUE.items()}
    for title, rules in tables.items():
        lines += ["", f"## {title}", "", "| Rule | Code | Limit | Change |", "|---|---|---|---|"]
        lines += [
            f"| `{rule.id}` | {rule.code} | {rule.limit or ''} | {rule.summary.translate(escaped)} |" for rule in rules
        ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
