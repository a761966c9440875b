"""An evaluation as a page, down to each solution's reason, or as a row for each solution."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from kernelgauge.base.causes import Location
from kernelgauge.evaluation.rates import Rates, shown_ks
from kernelgauge.evaluation.store import Evaluation, Outcome, Sample, natural_order
from kernelgauge.evaluation.summary import Summary, summarise
from kernelgauge.report.pages import as_argument, percent, render
from kernelgauge.report.spreadsheet import csv_of

_SECTIONS = {"rates": "Rates", "compare": "Compare", "doubts": "Passes to doubt", "causes": "Failures"}
_SECTIONS |= {"problems": "Problems", "solutions": "Solutions", "terms": "This evaluation"}
_COLUMNS = ["model", "problem", "level", "file", "verdict", "cause", "reason", "score", "speedup", "own_share"]
_COLUMNS += ["native_passed", "native_reason", "location_file", "line", "kernel", "argument", "seed"]


def as_html(evaluation: Evaluation, name: str, only: Sequence[str] = ()) -> str:
    """`name` is the results' folder, as the user gave it."""
    summary, flags = summarise(evaluation), evaluation.index.flags
    checked = [(model, sample, outcome) for model, sample, outcome in _in_order(evaluation) if outcome]
    data = {
        "flags": flags,
        "models": list(summary.models),
        "comparisons": summary.comparisons,
        "problems": _problems(summary, checked),
        "samples": [_card(*each) for each in checked],
    }
    models = list(summary.models.values())
    causes = sum((Counter(each.causes) for each in models), Counter[str]())
    return render(
        "evaluation",
        f"Evaluation of {', '.join(summary.models)}",
        _SECTIONS,
        ("solutions.js", "problems.js", "start.js"),
        data,
        summary=summary,
        models=models,
        levels={
            level: {e: model.by_level[level] for e, model in summary.models.items()} for level in models[0].by_level
        },
        causes=[cause for cause, _ in causes.most_common()],
        shown_ks=shown_ks,
        name=name,
        only=only,
        flags=shlex.join(flags),
    )


def as_csv(evaluation: Evaluation) -> str:
    return csv_of([_COLUMNS, *(_row(*each) for each in _in_order(evaluation))])


def _in_order(evaluation: Evaluation) -> Iterator[tuple[str, Sample, Outcome | None]]:
    every = [(model, each) for model, found in evaluation.index.models.items() for each in found]
    for model, sample in sorted(every, key=lambda each: natural_order(each[1].problem)):
        yield model, sample, evaluation.outcomes.get(sample.key)


def _row(model: str, sample: Sample, outcome: Outcome | None) -> list[object]:
    row: list[object] = [model, sample.problem, sample.level, sample.file]
    if outcome:
        native, at = outcome.native, outcome.location or Location()
        row += [outcome.verdict, outcome.cause, outcome.reason, outcome.score, outcome.speedup, outcome.own_share]
        row += [native and str(native.passed).lower(), native and native.reason]
        row += [at.file or (at.line and sample.file), at.line, at.kernel, at.argument, str(outcome.seed)]
    return row + [None] * (len(_COLUMNS) - len(row))


def _card(model: str, sample: Sample, outcome: Outcome) -> dict[str, object]:
    at, native, share = outcome.location or Location(), outcome.native, outcome.own_share
    where = {"": at.file, "line ": at.line, "kernel ": at.kernel, "argument ": at.argument}
    kinds = {
        "failed": not outcome.passed,
        "disputed": outcome.passes_only_natively,
        "spared": outcome.fails_only_natively,
        "borrowed": outcome.passes_without_own_kernel,
    }
    return {
        "model": model,
        "problem": sample.problem,
        "file": as_argument(sample.file),
        "problem_file": as_argument(sample.problem_file),
        "verdict": outcome.verdict,
        "cause": outcome.cause or "",
        "reason": outcome.reason,
        "speedup": outcome.speedup,
        "seed": str(outcome.seed),  # JavaScript would round a large one
        "where": ", ".join(f"{label}{part}" for label, part in where.items() if part),
        "share": "" if share is None else f"{percent(share)} of its work" if share else "None ran.",
        "native": f"{'Passes' if native.passed else 'Rejects'} it. {native.reason}" if native else "",
        "kinds": [kind for kind, holds in kinds.items() if holds],
    }


def _problems(summary: Summary, checked: list[tuple[str, Sample, Outcome]]) -> list[dict[str, object]]:
    best: dict[tuple[str, str], float] = defaultdict(float)
    for model, sample, outcome in checked:
        best[model, sample.problem] = max(best[model, sample.problem], outcome.speedup or 0)
    models = summary.models
    return [
        {
            "name": problem,
            "cells": [_cell(each.by_problem[problem], best[name, problem]) for name, each in models.items()],
        }
        for problem in next(iter(models.values())).by_problem
    ]


def _cell(rates: Rates, best_speedup: float) -> dict[str, object]:
    shown = {f"pass@{k}": (rates.pass_at[k], rates.intervals.pass_at[k]) for k in ("1", *shown_ks([rates], 2))}
    if (fast := rates.fast["1"]) is not None and (interval := rates.intervals.fast["1"]):
        shown["fast_1"] = fast, interval
    lines = [
        f"{name} {percent(rate)} ({percent(low)} to {percent(high)})" for name, (rate, (low, high)) in shown.items()
    ]
    words = "\n".join(lines) if rates.samples else "It counts as failed."
    return {"samples": rates.samples, "passed": rates.passed, "best": best_speedup, "rates": words}
