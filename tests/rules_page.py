"""Writes docs/rules.md from the catalogue."""

from pathlib import Path

from kernelgauge.mutate.catalogue import CATALOGUE

PAGE = Path(__file__).parent.parent / "docs/rules.md"


def render():
    lines = ["# Rules", "", "Generated from the catalogue. `kernelgauge rules` lists the same."]
    lines += ["A rule changes device code, or the host's arithmetic for a launch."]
    for family, rules in CATALOGUE.items():
        lines += ["", f"## {family.capitalize()}", "", "| Rule | Code | Change |", "|---|---|---|"]
        escaped = str.maketrans({"|": "\\|", "*": "\\*", "_": "\\_", "<": "\\<"})
        lines += [f"| `{rule.id}` | {rule.code} | {rule.summary.translate(escaped)} |" for rule in rules]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
