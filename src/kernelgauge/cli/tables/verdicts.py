"""The results of `check`, `lint` and `cheats`, for a person."""

import shlex
from collections import Counter

from kernelgauge.checking.advice import why_slow
from kernelgauge.checking.result import KernelTime, Result
from kernelgauge.cli.output import print_figures, say
from kernelgauge.lint.problems import Linted
from kernelgauge.service.batch import by_problem, fast_p
from kernelgauge.service.corpus import Outcome
from kernelgauge.service.lists import Row
from kernelgauge.task.recipe import describe_sizes

_STYLES = {"pass": "bold green", "inconclusive": "bold yellow"}
_KERNELS_SHOWN = 5


def print_result(result: Result) -> None:
    score = "no score" if result.score is None else f"score {result.score:.3f}"
    say(
        f"{result.verdict}, {score}, on {'the emulator' if result.emulated else result.device}",
        _STYLES.get(result.verdict, "bold red"),
    )
    say(result.reason)
    if result.tried:
        say(result.tried, "dim")
    for caution in result.cautions or ():
        say(f"Caution: {caution.reason}", "yellow")
    for script in result.scripts:
        say(f"To see it with plain PyTorch: python {shlex.quote(script)}")
    if result.passed:
        say()
        for gate in result.gates:
            say(f"  {gate.name:<17} {gate.detail}")
    if len(result.workloads) > 1 and any(each.verdict for each in result.workloads):
        say()
        for each in (each for each in result.workloads if each.verdict):
            speed = f"  {each.time_ms:.4g} ms, {each.speedup:.2f}x" if each.speedup else ""
            shrunk = f"  (shrunk: {describe_sizes(each.shrunk_to)})" * bool(each.shrunk_to)
            say(f"  {each.verdict:<7} {each.name}{speed}{shrunk}")
    elif timing := result.timing:
        ours = f"{timing.time_ms:.4g} ms (spread {timing.spread_ms:.2g})"
        say(f"\n{ours}, against the reference's {timing.reference_ms:.4g} ms.")
        if timing.backward_ms and timing.reference_backward_ms:
            say(f"Of those, backward takes {timing.backward_ms:.4g} and {timing.reference_backward_ms:.4g} ms.")
        say(f"That is {timing.times_floor:.1f} times the {timing.floor_ms:.3g} ms that its bytes need.")
        say(f"By its bytes and its arithmetic, it runs at {timing.speed_of_light:.0%} of the speed of light.")
        for kernel in timing.kernels[:_KERNELS_SHOWN]:
            say(f"  {_describe_kernel(kernel)}")
    for diagnosis in why_slow(result):
        say(diagnosis)
    if result.shrunk_to and not result.passed and result.inputs:
        say(f"The problem was shrunk to fit the emulator: {describe_sizes(result.shrunk_to)}.")
    if (native := result.native) and (native.passed != result.passed or len(result.workloads) > 1):
        say(f"\nThe benchmark's own check would {'pass' if native.passed else 'reject'} it. {native.reason}")
    say(f"\nReplay with --seed {result.seed}", "dim")


def _describe_kernel(kernel: KernelTime) -> str:
    facts = [f"{kernel.launches} launches"] * (kernel.launches > 1)
    facts += [f"{kernel.registers} registers"] if kernel.registers else []
    facts += [f"{kernel.spilled_bytes} bytes spilled"] if kernel.spilled_bytes else []
    facts += [f"occupancy {kernel.occupancy:.0%}"] if kernel.occupancy else []
    return f"{kernel.time_ms:8.4f} ms  {', '.join([kernel.name.partition('(')[0][:50], *facts])}"


def describe_row(number: int, total: int, row: Row, result: Result) -> str:
    outcome = f" {result.speedup:.2f}x" if result.speedup else "" if result.passed else f". {result.reason}"
    cautions = "".join(f"\n  Caution: {each.reason}" for each in result.cautions or ())
    return f"[{number}/{total}] {row.solution.name}: {result.verdict}{outcome}{cautions}"


def summarise_batch(rows: list[Row], results: list[Result]) -> str:
    counts = ", ".join(
        f"{count} {verdict}" for verdict, count in Counter(each.verdict for each in results).most_common()
    )
    pooled, averaged = (
        ", ".join(f"fast_{p:g} {share:.1%}" for p, share in fast_p(groups).items())
        for groups in ([results], by_problem(rows, results))
    )
    summary = f"{len(results)} checked: {counts}.\n{pooled}{' (the emulator times nothing)' * results[0].emulated}"
    return summary + f"\nWith every problem weighing the same, as in `evaluate`: {averaged}" * (averaged != pooled)


def print_linted(linted: Linted) -> None:
    shrunk = f"  (shrunk: {describe_sizes(linted.shrunk_to)})" if linted.shrunk_to else ""
    say(f"{linted.problem}{shrunk}", "bold")
    for finding in linted.findings:
        say(f"  {finding.kind}: {finding.detail}", "yellow")
    for name, band in linted.blind_band.items():
        ceiling = linted.ceiling.get(name)
        fails = (
            f"correct kernels fail from inputs of scale {ceiling:g}"
            if ceiling
            else "no ceiling up to a scale of 10,000"
        )
        say(f"  {name}: blind band {'unbounded' if band is None else f'{band:.3g}'}; {fails}")


def print_outcomes(outcomes: list[Outcome]) -> None:
    rows = []
    for kind in dict.fromkeys(each.kind for each in outcomes):
        group = [each for each in outcomes if each.kind == kind]
        ran = [each for each in group if each.verdicts]
        best = max((each.best_score for each in ran if each.best_score is not None), default=None)
        figures = (
            len(group),
            sum(each.as_expected for each in ran),
            len(group) - len(ran),
            sum(len(each.verdicts) for each in ran),
        )
        rows.append((kind, *figures, "-" if best is None else f"{best:.2f}"))
    print_figures(["kind", "solutions", "as expected", "skipped (no GPU)", "rollouts", "best score"], rows)
    for each in outcomes:
        if not each.as_expected:
            say(f"UNEXPECTED {each.name} ({', '.join(dict.fromkeys(each.verdicts))}): {each.reason}", "red")
