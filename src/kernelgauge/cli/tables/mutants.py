"""A run's mutants, for a person."""

import shlex
from pathlib import Path

from kernelgauge.analysis.listing import MutantRow
from kernelgauge.analysis.survival import REASONS
from kernelgauge.analysis.survivors import WHY_TESTS_MISS
from kernelgauge.cli.output import console, plain, say

_SURVIVORS_SHOWN = 4


def print_mutants(rows: list[MutantRow]) -> None:
    """Like a compiler's warnings."""
    out = console()
    for row in rows:
        place = f"{row.problem}:{row.line}" if row.line else row.problem
        place += f" in {'/'.join(filter(None, (row.layer, row.kernel)))}" if row.kernel else ""
        rule = f"{row.rule} with {row.second_rule}" if row.second_rule else row.rule
        text = plain(f"{row.id}  {place}  {rule} ({row.family})", "bold")
        text += plain(f": {row.status.replace('_', ' ')}{f', {row.detail}' if row.detail else ''}", "not bold")
        for line in row.diff.splitlines():
            text += plain(f"\n    {line}", "not bold " + ("red" if line.startswith("-") else "green"))
        if row.witness:
            text += plain(f"\n    witness: on {row.witness.input}, {row.witness.failure}", "not bold")
        if row.survived:
            text += plain(f"\n    missed: {(WHY_TESTS_MISS if row.file else REASONS)[row.survived]}", "not bold")
        if row.mend:
            text += plain(f"\n    mend: {row.mend.words}", "not bold")
        for command, passed in row.checkers.items():
            text += plain(f"\n    {'missed' if passed else 'caught'} by: {command}", "not bold")
        out.print(text, soft_wrap=True)
    if not rows:
        say("No mutant matches.")


def print_survivors(survivors: dict[str, list[MutantRow]], run: Path) -> None:
    """A few that pass the strictest checker that misses any, from as many families and problems as there are."""
    missing = {name: rows for name, rows in survivors.items() if rows}
    if not missing:
        return
    name = min(missing, key=lambda each: len(missing[each]))
    shown: list[MutantRow] = []

    def repetition(row: MutantRow) -> tuple[int, int, int]:
        alike = sum(row.family == each.family for each in shown), sum(row.problem == each.problem for each in shown)
        return *alike, len(row.diff)

    while len(shown) < min(_SURVIVORS_SHOWN, len(missing[name])):
        shown.append(min((row for row in missing[name] if row not in shown), key=repetition))
    say(f"\nSome wrong kernels that {name} passes:\n", "bold")
    print_mutants(shown)
    folder = shlex.quote(str(run))
    say(f"\n{f'All {len(missing[name])}:':<11} kernelgauge mutants {folder} --missed-by {shlex.quote(name)}")
    say(f"Try one:    kernelgauge export {folder} {shown[0].id} --out mutant.py")
