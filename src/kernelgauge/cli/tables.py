"""An audit's results, for a person."""

import shlex
from pathlib import Path

from kernelgauge.analysis.listing import MutantRow
from kernelgauge.analysis.scores import ProtocolScore, Score, Tally
from kernelgauge.cli.output import console, plain, say, table
from kernelgauge.mutate.catalogue import FAMILIES
from kernelgauge.problem.recipe import describe_sizes

_SURVIVORS_SHOWN = 4


def print_score(score: Score) -> None:
    counts = dict(score.counts)
    generated, witnessed = counts.pop("generated"), counts.pop("witnessed")
    where = "the emulator (not GPU figures)" if score.emulated else score.device
    say(f"\n{generated} mutants on {where}: {witnessed} are proven faults.", "bold")
    say("The rest: " + ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items()) + ".")
    say(f"Witness: {score.witness}. Contract: {score.contract}.\n")
    protocols = list(score.protocols.values())
    misses = table("family", "faults", *(f"missed by {name}" for name in score.protocols))
    for column in misses.columns[1:]:
        column.justify = "right"
    for family in FAMILIES:
        misses.add_row(
            family, str(protocols[0].families[family].witnessed), *(_share(p.families[family]) for p in protocols)
        )
    misses.add_row("all", str(witnessed), *map(_share, protocols), style="bold")
    intervals = [f"{each.interval[0]:.1%} to {each.interval[1]:.1%}" if each.interval else "-" for each in protocols]
    misses.add_row("95% interval", "", *intervals, style="dim")
    misses.add_row("false rejects", "", *(str(each.false_rejects) for each in protocols), style="dim")
    if any(each.undecided for each in protocols):
        misses.add_row("undecided", "", *(str(each.undecided) for each in protocols), style="dim")
    console().print(misses)
    if score.shrunk or score.refused or score.pending:
        say()
    for name, sizes in score.shrunk.items():
        say(f"{name} was shrunk to fit the emulator: {describe_sizes(sizes)}.")
    for name, reason in score.refused.items():
        say(f"{name} was not audited. {reason}")
    if score.pending:
        say(f"{score.pending} mutants are not judged yet, and are left out. Repeat the audit command to finish.")


def _share(tally: Tally | ProtocolScore) -> str:
    return f"{tally.missed} {tally.missed / tally.witnessed:>7.1%}" if tally.witnessed else "-"


def print_mutants(rows: list[MutantRow]) -> None:
    """Like a compiler's warnings."""
    out = console()
    for row in rows:
        place = f"{row.problem}:{row.line}" if row.line else row.problem
        text = plain(f"{row.id}  {place}  {row.rule} ({row.family})", "bold")
        text += plain(f": {row.status.replace('_', ' ')}{f', {row.detail}' if row.detail else ''}", "not bold")
        for line in row.diff.splitlines():
            text += plain(f"\n    {line}", "not bold " + ("red" if line.startswith("-") else "green"))
        if row.witness:
            text += plain(f"\n    witness: on {row.witness.input}, {row.witness.failure}", "not bold")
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
    say(f"\nAll {len(missing[name])}:     kernelgauge mutants {folder} --missed-by {name}")
    say(f"Try one:    kernelgauge export {folder} {shown[0].id} --out mutant.py")
