"""A ladder's rungs, for a person."""

from kernelgauge.cli.output import counted, print_figures, say
from kernelgauge.cli.tables.figures import share_of, span, where
from kernelgauge.ladder.results import LadderResult


def print_ladder(result: LadderResult) -> None:
    first, count = result.rungs[0], len(result.problems)
    place = f"in {counted(count, 'problem')}, on {where(result.device, result.emulated)}"
    say(f"\n{first.survivors} survivors of {result.protocol} {place}.", "bold")
    say(f"Witness: {result.witness}. Contract: {result.contract}. Each rung has {result.inputs} inputs a problem.")
    say(f"Rungs 1 to 3 are model-written, by {result.model or 'a model that --model has not named'}.")
    rows = [
        (
            f"{each.rung} {each.knowledge}",
            share_of(each.killed, each.survivors),
            span(each.interval),
            share_of(each.not_shown.killed, each.not_shown.survivors),
            f"{each.valid_inputs} of {result.inputs * count}",
        )
        for each in result.rungs
    ]
    print_figures(["rung", "killed", "95% interval", f"of {first.not_shown.survivors} not shown", "valid inputs"], rows)
    say()
    for each in result.rungs:
        counts = {"false rejects": each.false_rejects, "invalid inputs": each.invalid_inputs}
        counts |= {flaw.replace("_", " "): number for flaw, number in each.flaws.items()}
        counts |= {"undecided survivors": each.undecided}
        if any(counts.values()):
            say(f"Rung {each.rung}: " + ", ".join(f"{name} {n}" for name, n in counts.items() if n) + ".")
    if any(each.rejections for each in result.rungs):
        say("--json gives the reason for each.")
    if any("request_failed" in each.flaws for each in result.rungs):
        say("A failed request kills nothing. Repeat the command to ask again.")
