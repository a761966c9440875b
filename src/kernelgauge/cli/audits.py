"""`audit` and `merge`, and the list of the rules that an audit applies."""

import importlib.util
import math
from pathlib import Path
from typing import Annotated, Any

import typer
import typer.core

from kernelgauge.base.errors import InputError
from kernelgauge.cli.options import Arguments, Backward, Device, Format, Inputs, Jobs, Json, Range, Ray


def _above_zero(seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds < 1e9:
        raise InputError(f"The time limit is {seconds}. Give a number of seconds above 0.")
    return seconds


TimeLimit = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", callback=_above_zero, help="Stop then, and score the mutants judged so far."),
]
UserRules = Annotated[Path | None, typer.Option(metavar="FILE", help="Rules of your own, in TOML, beside ours.")]
OnlyRule = Annotated[
    list[str] | None, typer.Option(metavar="ID", help="Plant only this rule's faults; may be repeated.")
]
Unscreened = Annotated[
    bool, typer.Option("--unscreened", help="Launch mutants on the GPU without trying them on the emulator first.")
]


def audit(
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run's folder. Repeat the command to resume it.")],
    problems: Annotated[
        list[Path] | None,
        typer.Argument(metavar="PROBLEM", help="Files, folders, functions or bundled names.  [default: bundled]"),
    ] = None,
    solution: Annotated[
        Path | None,
        typer.Option(help="A correct solution, or a folder with one a problem.  [default: the library's kernels]"),
    ] = None,
    format: Format = None,
    inputs: Inputs = None,
    arguments: Arguments = None,
    range: Range = None,
    backward: Backward = False,
    sample: Annotated[int | None, typer.Option(min=0, help="Keep at most this many mutants a problem.")] = None,
    by_site: Annotated[
        bool,
        typer.Option("--by-site", help="Take that sample evenly from a grafted model's layers."),
    ] = False,
    pairs: Annotated[int, typer.Option(min=0, max=10_000, help="Add this many faults at two places, a problem.")] = 0,
    rules: UserRules = None,
    only_rule: OnlyRule = None,
    checker: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="Your own harness, with {problem} and {solution}. Exit code 0 is a pass."),
    ] = None,
    checker_sample: Annotated[int, typer.Option(min=1, help="How many proven faults it is given.")] = 50,
    checker_timeout: Annotated[float, typer.Option(metavar="SECONDS", help="For each; past it, a rejection.")] = 600,
    protocol: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME_OR_FILE", help="Also run the cells that it needs; may be repeated, or `all`."),
    ] = None,
    full_matrix: Annotated[
        bool, typer.Option("--full-matrix", help="Also run the cells that `cover` needs to be exact.")
    ] = False,
    time_limit: TimeLimit = None,
    device: Device = "auto",
    jobs: Jobs = None,
    ray: Ray = None,
    unscreened: Unscreened = False,
    json: Json = False,
) -> None:
    """Plant faults in correct solutions, and see which are missed."""
    from kernelgauge.analysis.listing import list_mutants
    from kernelgauge.analysis.outcomes import scorable
    from kernelgauge.analysis.scores import score_run
    from kernelgauge.audit.black_box import Checker, Harness, run_checker
    from kernelgauge.audit.generation import Faults
    from kernelgauge.audit.needs import Wanted
    from kernelgauge.audit.pipeline import Options, grafted_subject, run_audit
    from kernelgauge.audit.subjects import find_subjects
    from kernelgauge.cli import output
    from kernelgauge.cli.progress import TerminalProgress
    from kernelgauge.cli.tables.mutants import print_survivors
    from kernelgauge.cli.tables.scores import print_score
    from kernelgauge.devices.choice import choose_device
    from kernelgauge.formats.lookup import Reading
    from kernelgauge.mutate.user_rules import load_rules
    from kernelgauge.process.machine import usable_cores
    from kernelgauge.run.store import load_run
    from kernelgauge.trials.protocols import Protocol, find_protocol, find_protocols, kernelbench_protocols

    subjects = find_subjects(problems or [], solution, output.warn, Reading(inputs, arguments, backward, format, range))
    faults = Faults(sample, pairs, tuple(load_rules(rules)) if rules else (), tuple(only_rule or ()), by_site)
    harness = None if checker is None else Harness(Checker(checker, checker_sample, checker_timeout), output.warn)
    wanted = Wanted(find_protocols(protocol or []), full_matrix)
    kind = choose_device(device) if ray is None else "cpu"  # on a cluster, each node settles its own
    options = Options(
        kind, jobs or usable_cores(), faults, screen=not unscreened, wanted=wanted, time_limit_s=time_limit or math.inf
    )
    with TerminalProgress(len(subjects)) as progress:
        if harness:
            harness.try_originals(subjects, lambda given: grafted_subject(given, kind))
        if ray is None:
            is_whole = run_audit(subjects, out, options, progress)
        else:
            from kernelgauge.cluster.audits import audit_on_cluster
            from kernelgauge.cluster.pool import Cluster

            is_whole = audit_on_cluster(subjects, out, options, progress, Cluster(ray, device, jobs, output.warn))
        if harness and is_whole:
            run_checker(harness, out, progress)
    if not is_whole:
        output.aside("The time limit has come, and these figures are of what was judged. Repeat the command to go on.")
    run = load_run(out)
    result = score_run(run, [*scorable(run, "general"), *wanted.protocols], "measured", "general")
    if json:
        return output.print_json(result)
    print_score(result, offer_others=True)
    named = {each: find_protocol(each) for each in protocol or [] if each != "all"}
    shown: dict[str, Protocol | str] = {checker: checker} if checker and is_whole else {}
    shown = shown or {**named} or {each.name: each for each in kernelbench_protocols()}
    return print_survivors({name: list_mutants(run, each, "measured", "general") for name, each in shown.items()}, out)


class TestsCommand(typer.core.TyperCommand):
    """What follows `--` is pytest's, and would otherwise be taken for more sources."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["pytest"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- PYTEST_ARGUMENTS]"]


def audit_tests(
    context: typer.Context,
    sources: Annotated[
        list[Path], typer.Argument(metavar="SOURCE...", help="Files or folders with Triton or CUDA kernels.")
    ],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run's folder. Repeat the command to resume it.")],
    sample: Annotated[int | None, typer.Option(min=0, help="Keep at most this many mutants in all.")] = None,
    in_diff: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Plant faults only in the lines that this diff changes.")
    ] = None,
    time_limit: TimeLimit = None,
    rules: UserRules = None,
    only_rule: OnlyRule = None,
    device: Device = "auto",
    jobs: Jobs = None,
    unscreened: Unscreened = False,
    json: Json = False,
) -> None:
    """See which planted faults a project's pytest suite misses."""
    from kernelgauge.analysis.listing import list_mutants
    from kernelgauge.analysis.scores import score_run
    from kernelgauge.audit.generation import Faults
    from kernelgauge.audit.project import pipeline
    from kernelgauge.audit.project.diffs import changed_lines
    from kernelgauge.audit.project.sources import find_sources
    from kernelgauge.base.errors import UnsupportedError
    from kernelgauge.cli import output
    from kernelgauge.cli.progress import TerminalProgress
    from kernelgauge.cli.tables.warnings import print_audit
    from kernelgauge.devices.choice import choose_device
    from kernelgauge.mutate.user_rules import load_rules
    from kernelgauge.process.machine import usable_cores
    from kernelgauge.run.store import load_run
    from kernelgauge.trials.protocols import TESTS

    arguments, files = context.meta["pytest"], find_sources(sources)
    for package in ("pytest", *["triton"] * any(each.has_triton for each in files)):
        if not importlib.util.find_spec(package):
            raise UnsupportedError(f"These tests need {package}, which is not installed: pip install {package}")
    request = pipeline.Request(
        files=files,
        arguments=arguments,
        device=choose_device("cpu" if device == "auto" and "--emulate-gpu" in arguments else device),
        jobs=jobs or usable_cores(),
        faults=Faults(sample, 0, tuple(load_rules(rules)) if rules else (), tuple(only_rule or ())),
        changed=None if in_diff is None else changed_lines(in_diff, files),
        time_limit_s=time_limit,
        screens=not unscreened,
    )
    with TerminalProgress(1) as progress:
        pipeline.audit_tests(request, out, progress, output.aside)
    run = load_run(out)
    result = score_run(run, [TESTS], "measured", "general")
    output.print_json(result) if json else print_audit(run, list_mutants(run, None, "measured", "general"), result, out)


def merge(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN", help="Runs of one device. They are left as they are.")],
    out: Annotated[Path, typer.Option(metavar="RUN", help="A new run, or one to add them to.")],
    json: Json = False,
) -> None:
    """Join runs that were made apart into one."""
    from kernelgauge.cli import output
    from kernelgauge.run.merge import merge_runs

    merged = merge_runs(runs, out)
    for text in merged.warnings:
        output.warn(text)
    if json:
        return output.print_json(merged)
    return output.say(
        f"{out} is from {merged.device}. Problems: {merged.problems}, of which {len(merged.overlapping)} "
        f"came from more than one run. Mutants: {merged.mutants}."
    )


def rules(rules: UserRules = None, json: Json = False) -> None:
    """List the rules that plant faults."""
    from kernelgauge.cli import output
    from kernelgauge.mutate.catalogue import describe_rules
    from kernelgauge.mutate.user_rules import load_rules

    (output.print_json if json else output.print_rows)(describe_rules(load_rules(rules) if rules else ()))
