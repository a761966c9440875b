"""Scores and covers, for a person."""

from collections.abc import Iterable
from pathlib import Path

from kernelgauge.analysis.cover import Cover
from kernelgauge.analysis.scores import ProtocolScore, Score
from kernelgauge.analysis.survival import REASONS
from kernelgauge.analysis.tallies import Tally
from kernelgauge.cli.output import console, counted, print_figures, say
from kernelgauge.cli.tables.figures import percent, share_of, span, where
from kernelgauge.task.recipe import describe_sizes
from kernelgauge.trials.protocols import shipped_protocols

_SLICES = {"family": "families", "rule": "rules", "problem": "problems", "depth": "depths", "pool": "pools"}
_SLICES |= {"idiom": "idioms"}
_COLUMN_GAP = 3


def print_score(score: Score, by: str = "family", *, offer_others: bool = False) -> None:
    counts = dict(score.counts)
    generated, witnessed = counts.pop("generated"), counts.pop("witnessed")
    say(f"\n{generated} mutants on {where(score.device, score.emulated)}: {witnessed} are proven faults.", "bold")
    say("The rest: " + ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items()) + ".")
    say(f"Witness: {score.witness}. Contract: {score.contract}.")
    _print_summary(score)
    _print_slices(score, by)
    _print_checkers(score)
    _print_gains(score)
    _print_sweeps(score)
    _print_bands(score)
    if notes := list(_notes(score, offer_others)):
        say("\n" + "\n".join(notes))


def print_cover(cover: Cover, out: Path | None) -> None:
    emulated = f" on {where('', emulated=True)}" * cover.emulated
    say(f"\nOf {cover.witnessed} proven faults{emulated}, the best inputs for each problem detect:", "bold")
    say(f"Witness: {cover.witness}. Contract: {cover.contract}.")
    rows = [
        (e.inputs, *map(percent, (e.detected, e.greedy, e.detected_held_out, e.detected_held_out_grouped)))
        for e in cover.budgets
    ]
    print_figures(["inputs", "exact", "greedy", "held out by id", "held out by kernel, rule and place"], rows)
    say()
    if cover.unknown_cells:
        say(f"Exact is a lower bound: {cover.unknown_cells} cells or more were never run, and count as no kill.")
        say("Repeat the audit command with --full-matrix to run them.")
    if unproved := [str(each.inputs) for each in cover.budgets if not each.optimal]:
        say(f"At {', '.join(unproved)} inputs the solver ran out of time, so a better choice may exist.")
    if out:
        say(f"Wrote {out}, with at most {counted(cover.budgets[-1].inputs, 'input')} a problem.")


def _print_summary(score: Score) -> None:
    scores = list(map(_judging, score.protocols.values()))
    columns = {
        "checker": list(score.protocols),
        "missed": [_share(each) for each in scores],
        "95% interval": [span(each.interval) for each in scores],
        "false rejects": [f"{each.false_rejects} of {each.inputs_tried}" for each in score.protocols.values()],
    }
    if any(each.undecided for each in scores):
        columns["undecided"] = [str(each.undecided) for each in scores]
    if any(each.always_rejected for each in score.protocols.values()):
        columns["set apart"] = [str(score.counts["witnessed"] - each.witnessed) for each in scores]
    if score.pair_counts["witnessed"]:
        columns[f"of {score.pair_counts['witnessed']} pairs"] = [_share(each.pairs) for each in scores]
    if scores:
        _print_fitted(columns, repeated=1)


def _judging(score: ProtocolScore) -> ProtocolScore:
    """Where a protocol rejects even the correct kernel it passes no fault, so those problems are shown apart."""
    return score.without_always_rejected or score


def _print_fitted(columns: dict[str, list[str]], repeated: int) -> None:
    """As several tables where one would be wider than the terminal. The first few columns are in each."""
    widths = {name: _COLUMN_GAP + max(map(len, [name, *cells])) for name, cells in columns.items()}
    kept, tables = list(columns)[:repeated], [list[str]()]
    for name in list(columns)[repeated:]:
        if tables[-1] and sum(widths[each] for each in (*kept, *tables[-1], name)) - _COLUMN_GAP > console().width:
            tables.append([])
        tables[-1].append(name)
    for names in ([*kept, *each] for each in tables):
        print_figures(names, zip(*(columns[name] for name in names), strict=True))


def _print_checkers(score: Score) -> None:
    for command, each in score.checkers.items():
        rate = f" ({percent(each.miss_rate)}; 95% interval {span(each.interval)})" * bool(each.witnessed)
        say(f"\nYour checker missed {each.missed} of {each.witnessed} proven faults{rate}: {command}", "bold")
        if each.survivors:
            say(f"It passed: {' '.join(each.survivors)}")
        for name, refusal in each.refused.items():
            say(f"False reject: on the correct solution of {name}, {refusal}")


def _print_slices(score: Score, by: str) -> None:
    scores = {name: _judging(each) for name, each in score.protocols.items()}
    if by == "reason":
        counts = {name: [str(each.reasons[reason]) for reason in REASONS] for name, each in scores.items()}
        return _print_fitted({"missed because": list(REASONS.values()), **counts}, repeated=1)
    slices: dict[str, dict[str, Tally]] = {name: getattr(each, _SLICES[by]) for name, each in scores.items()}
    real = {
        name if name.isidentifier() else "your checker" + f" {place}" * (len(score.checkers) > 1): getattr(
            each, _SLICES[by]
        )
        for place, (name, each) in enumerate(score.checkers.items() if by != "pool" else (), 1)
    }
    rows: dict[str, Tally] = next(
        (getattr(e, _SLICES[by]) for e in score.protocols.values()), next(iter(real.values()), {})
    )
    columns = {by: list(rows), "faults": [str(each.witnessed) for each in rows.values()]}
    columns |= {name: [_share(each.get(row, Tally())) for row in rows] for name, each in slices.items()}
    for name, each in real.items():  # each met only a sample
        columns[name] = [f"{e.missed} of {e.witnessed}" for e in (each.get(row, Tally()) for row in rows)]
    if len(slices) == 1:
        columns["95% interval"] = [span(each.get(row, Tally()).interval) for each in slices.values() for row in rows]
    return _print_fitted(columns, repeated=2)


def _print_gains(score: Score) -> None:
    gains = {name: each.gain for name, each in score.protocols.items() if each.gain}
    rows = [
        (
            name,
            *(f"{n:+} {n / (e.decided or 1):>+7.1%}" for n in (e.total, e.inputs, e.tolerance, e.overlap)),
            e.undecided,
        )
        for name, e in gains.items()
    ]
    if rows:
        base = next(iter(gains.values())).base
        print_figures([f"gain over {base}", "in all", "by inputs", "by tolerance", "overlap", "left out"], rows)


def _print_sweeps(score: Score) -> None:
    for name, each in score.protocols.items():
        rows = [
            (
                f"{point.tolerance:.0e}",
                share_of(point.missed, each.witnessed),
                f"{point.false_rejects} of {point.inputs_tried}",
                point.undecided,
            )
            for point in each.sweep or []
        ]
        if rows:
            print_figures([f"{name} at", "missed", "false rejects", "undecided"], rows)


def _print_bands(score: Score) -> None:
    for name, each in score.protocols.items():
        rows = [
            (
                band.problem,
                f"{band.reduction_length or 1:,}",
                "any" if band.band is None else f"{band.band:.2g}",
                f"{band.ceiling:g}" if band.ceiling else f"over {band.highest_scale:g}" if band.highest_scale else "-",
            )
            for band in each.bands or []
        ]
        if rows:
            print_figures([f"{name} on", "terms summed", "blind band", "ceiling"], rows)


def _notes(score: Score, offer_others: bool) -> Iterable[str]:
    for name, sizes in score.shrunk.items():
        yield f"{name} was shrunk to fit the emulator: {describe_sizes(sizes)}."
    for name, operators in score.left_to_pytorch.items():
        yield f"{name} left to PyTorch, with no mutants: {'; '.join(operators)}."
    for name, functions in score.too_large.items():
        yield f"{name} has no mutants in {', '.join(functions)}: too long or too deeply nested. Split such a function."
    for name, reason in score.refused.items():
        yield f"{name} was not audited. {reason}"
    if score.not_reached:
        yield f"{score.not_reached} of the unwitnessed are not reached: nothing runs their code. `mutants` lists them."
    for test, why in score.left_out.items():
        yield f"Left out {test}: {why}"
    if score.pending:
        yield f"{score.pending} mutants are not judged yet, and are left out. Repeat the audit command to finish."
    if "kernelgauge" in score.protocols and score.witness == "measured":
        yield "kernelgauge's bound also defines these faults, which favours it. --by pool shows the other definition."
    if any(each.undecided for each in score.protocols.values()):
        yield "An undecided fault counts as no miss. Repeat the audit command with that --protocol to run its cells."
    for name, each in score.protocols.items():
        if each.always_rejected:
            apart = counted(each.witnessed - _judging(each).witnessed, "fault")
            yield (
                f"{name} rejects even the correct solution of {', '.join(each.always_rejected)}. Their {apart} are "
                f"set apart. --json and --fail-over count them as missed, which makes {percent(each.miss_rate)}."
            )
        if each.gain and each.gain.undecided:
            mixed = f"--protocol {name}@{each.gain.base} --protocol {each.gain.base}@{name}"
            yield f"To leave none out of {name}'s gain, repeat the audit command with {mixed}."
    if offer_others and (others := [each.name for each in shipped_protocols() if each.name not in score.protocols]):
        yield f"Not run: {', '.join(others)}. Repeat the audit command with --protocol NAME, or --protocol all."


def _share(tally: Tally | ProtocolScore) -> str:
    return share_of(tally.missed, tally.witnessed)
