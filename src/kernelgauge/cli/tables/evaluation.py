"""An evaluation, for a person."""

import itertools
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from kernelgauge.checking.result import Result
from kernelgauge.cli.output import aside, counted, print_figures, printable, say
from kernelgauge.cli.tables.figures import few, percent, span, where
from kernelgauge.evaluation.rates import Difference, Rates, shown_ks
from kernelgauge.evaluation.samples import Found
from kernelgauge.evaluation.summary import Summary, short_of_samples

_ALL_PAIRS_UP_TO = 4  # models. Past that, each is compared with the next.


def print_progress(done: int, total: int, found: Found, result: Result) -> None:
    outcome = f" {result.speedup:.2f}x" if result.speedup else f" ({result.cause})" if result.cause else ""
    aside(f"[{done}/{total}] {printable(found.file)}: {result.verdict}{outcome}")


def print_summary(summary: Summary) -> None:
    models = summary.models
    first = next(iter(models.values()))
    size = f"{counted(len(models), 'model')} and {counted(first.problems, 'problem')}"
    say(f"\n{size}, on {where(summary.device, summary.emulated)}.", "bold")
    _print_rates("model", models)
    if not summary.emulated:
        rows = [(name, *map(percent, each.fast.values())) for name, each in models.items()]
        print_figures(["model", *(f"fast_{p}" for p in first.fast)], rows)
    for level in first.by_level if len(first.by_level) > 1 else ():
        _print_rates(level, {name: each.by_level[level] for name, each in models.items()})
    _print_comparisons(summary)
    _print_doubts(summary)


def _print_rates(title: str, rows: Mapping[str, Rates]) -> None:
    ks, timed = shown_ks(list(rows.values()), 2), any(each.fast["1"] is not None for each in rows.values())
    print_figures(
        [title, "samples", "pass@1", "95% interval", *(f"pass@{k}" for k in ks), *["fast_1"] * timed],
        [
            (
                *(name, each.samples, percent(each.pass_at["1"]), span(each.intervals.pass_at["1"])),
                *(percent(each.pass_at.get(k)) for k in ks),
                *[percent(each.fast["1"])] * timed,
            )
            for name, each in rows.items()
        ],
    )


def _print_comparisons(summary: Summary) -> None:
    names = list(summary.models)
    neighbours = set(itertools.pairwise(names))
    pairs = [e for e in summary.comparisons if len(names) <= _ALL_PAIRS_UP_TO or (e.first, e.second) in neighbours]
    for title, gaps in (("pass@1", [e.pass_at_1 for e in pairs]), ("fast_1", [e.fast_1 for e in pairs])):
        if rows := [(f"{e.first} - {e.second}", *_worded(gap)) for e, gap in zip(pairs, gaps, strict=True) if gap]:
            print_figures([f"{title}, paired", "points", "95% interval", "won:lost", "clear"], rows)


def _worded(gap: Difference) -> tuple[str, ...]:
    middle, low, high = (f"{100 * each:+.1f}" for each in (gap.difference, *gap.interval))
    return middle, f"{low} to {high}", f"{gap.ahead}:{gap.behind}", "yes" if gap.is_clear else "no"


def _print_doubts(summary: Summary) -> None:
    say()
    for name, model in summary.models.items():
        native, verdicts = model.native, ", ".join(f"{count} {verdict}" for verdict, count in model.verdicts.items())
        say(f"{name}: {verdicts}.", "bold")
        if native.known:
            causes = ", ".join(f"{count} {cause}" for cause, count in native.causes.items())
            rejected = f"{native.rejected_by_us} of those: {causes}" if causes else "none of those"
            say(f"  The benchmark's own check passes {native.passed}. We reject {rejected}.")
        if native.passed_only_by_us:
            say(f"  It rejects {native.passed_only_by_us} that we pass.")
        if model.passed:
            say(f"  Passes that ran no kernel of their own: {model.passed_without_own_kernel} of {model.passed}.")


def notes(summary: Summary, out: Path, others: Sequence[str]) -> Iterator[str]:
    """What a reader of the figures must know, and what to do next."""
    unanswered: Counter[str] = Counter()
    for name, model in summary.models.items():
        unanswered[name] += model.verdicts.get("inconclusive", 0)
        if model.unattempted:
            yield f"{name} has no sample of these, which count as failed: {few(model.unattempted)}."
        if short := short_of_samples(model):
            fewest = counted(model.by_problem[short[0]].samples, "sample")
            yield f"{name}'s pass@k stops at {max(map(int, model.pass_at))}: it has only {fewest} of {few(short)}."
    if unanswered.total():
        counts = ", ".join(f"{count} of {name}" for name, count in unanswered.items() if count)
        yield f"Inconclusive samples count as not passed: {counts}. --retry checks them again."
    if summary.emulated:
        shrunk = f", and shrank {counted(len(summary.shrunk), 'problem')}" * bool(summary.shrunk)
        yield f"The emulator times nothing, so there is no fast_p{shrunk}."
    folder = shlex.quote(printable(out))
    if others:
        yield f"{folder} also holds {few(others)}, which its report includes."
    yield f"For each solution's reason: kernelgauge report {folder} --out results.html"
