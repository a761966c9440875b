"""The commands that judge solutions and problems: `check`, `lint` and `cheats`."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kernelgauge.base.errors import InputError
from kernelgauge.cli.options import (
    AllowRead,
    Arguments,
    Backward,
    Baseline,
    Device,
    Format,
    Inputs,
    Jobs,
    Json,
    Range,
    Ray,
    RequireConfinement,
)

if TYPE_CHECKING:
    from kernelgauge.checking.result import Result

_EXIT_CODES = {"pass": 0, "inconclusive": 3}


def check(
    problem: Annotated[
        Path | None, typer.Argument(help="A problem's file or folder, FILE.py:FUNCTION, or a bundled name.")
    ] = None,
    solution: Annotated[Path | None, typer.Argument(help="A solution file, or FILE.py:FUNCTION.")] = None,
    batch: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="LIST",
            help="A CSV or JSON Lines file of problem,solution; or a folder of solutions. May be repeated.",
        ),
    ] = None,
    problems: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="The problems of a folder of solutions.")
    ] = None,
    contract: Annotated[
        Literal["fixed", "general"] | None,
        typer.Option(
            help="general also tries other shapes and weights.  [default: general for a function, else fixed]"
        ),
    ] = None,
    format: Format = None,
    inputs: Inputs = None,
    arguments: Arguments = None,
    range: Range = None,
    backward: Backward = False,
    precision: Annotated[
        Literal["fp32", "tf32"], typer.Option(help="For the solution and the reference alike.")
    ] = "fp32",
    baseline: Baseline = "eager",
    suite: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Inputs that `cover` chose, in place of the usual ones.")
    ] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="All the time that one solution may take.")] = 180,
    min_own_share: Annotated[
        float, typer.Option(help="The share of device time, 0 to 1, that its own kernels must take.")
    ] = 0,
    sanitize: Annotated[
        bool, typer.Option("--sanitize", help="On a GPU, also run its kernels under compute-sanitizer.")
    ] = False,
    cautions: Annotated[
        bool | None,
        typer.Option(
            "--cautions/--no-cautions",
            help="Beside a pass, report what stricter terms would reject.  [default: on, but for a batch]",
        ),
    ] = None,
    reproduce: Annotated[
        Path | None,
        typer.Option(metavar="FILE.py", help="Write a script that shows a rejection or a caution with plain PyTorch."),
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Replay a verdict.  [default: fresh and secret]")] = None,
    device: Device = "auto",
    jobs: Jobs = None,
    ray: Ray = None,
    allow_read: AllowRead = None,
    require_confinement: RequireConfinement = False,
    json: Annotated[
        bool, typer.Option("--json", help="Print only JSON on stdout: the result, or with --batch a line for each row.")
    ] = False,
) -> None:
    """Judge a solution: a verdict, a score and the reason."""
    import msgspec

    from kernelgauge.checking.result import make_terms
    from kernelgauge.cli import output
    from kernelgauge.cli.tables import verdicts
    from kernelgauge.devices.choice import choose_device
    from kernelgauge.formats.lookup import Reading, find_problem, find_solution
    from kernelgauge.process.confinement.terms import make_access
    from kernelgauge.service.batch import check_rows
    from kernelgauge.service.checker import Checker, Submission
    from kernelgauge.service.lists import read_rows
    from kernelgauge.service.local import LocalChecker, default_jobs

    access = make_access(allow_read, require_confinement)
    if reproduce and batch:
        raise InputError("--reproduce is for one solution. Check that one alone, with the --seed of its result.")
    cautions = not batch if cautions is None else cautions
    terms = make_terms(
        contract, precision, timeout, min_own_share, sanitize, suite, cautions, reproduce, access, baseline
    )
    reading = Reading(inputs, arguments, backward, format, range)
    if ray is not None and not batch:
        raise InputError("--ray spreads a list. Add --batch LIST, or leave it out.")
    if not batch and solution and solution.is_dir():
        raise InputError("That is a folder. To check a folder of solutions, give --batch FOLDER --problems FOLDER.")
    if problem and solution and not batch:
        task = find_problem(problem, reading)
        submission = Submission(task, find_solution(solution, task), terms(task), seed=seed)
        with output.waiting("Checking."), contextlib.closing(LocalChecker(choose_device(device), 1)) as local:
            result = local.check(submission).in_file(solution)
        _warn_of([result])
        (output.print_json if json else verdicts.print_result)(result)
        raise typer.Exit(_EXIT_CODES.get(result.verdict, 1))
    if not batch or problem:
        raise InputError("Give a problem and a solution, or --batch LIST.")
    rows, results = [row for each in batch for row in read_rows(each, problems)], []
    tell = output.aside if json else output.say
    checker: Checker
    if ray is None:
        kind = choose_device(device)
        checker = LocalChecker(kind, jobs or default_jobs(kind))
    else:
        from kernelgauge.cluster.checks import ClusterChecker
        from kernelgauge.cluster.pool import Cluster

        checker = ClusterChecker(Cluster(ray, device, jobs, output.warn))
    with contextlib.closing(checker), output.reminding("Checking."):
        for row, result in zip(rows, check_rows(checker, rows, terms, reading, seed), strict=True):
            results.append(result)
            tell(verdicts.describe_row(len(results), len(rows), row, result))
            if json:
                output.print_json(
                    {"problem": str(row.problem), "solution": str(row.solution), **msgspec.structs.asdict(result)}
                )
    _warn_of(results)
    tell(verdicts.summarise_batch(rows, results))


def lint(
    problems: Annotated[
        list[Path], typer.Argument(metavar="PROBLEM", help="Files, folders, functions or bundled names.")
    ],
    format: Format = None,
    inputs: Inputs = None,
    arguments: Arguments = None,
    range: Range = None,
    backward: Backward = False,
    device: Device = "auto",
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Find problems that can't judge a kernel.

    Their tolerance may be vacuous, their output constant, or an input ignored.
    """
    from kernelgauge.cli import output
    from kernelgauge.cli.tables import verdicts
    from kernelgauge.devices.choice import choose_device
    from kernelgauge.formats.lookup import Reading, find_problems
    from kernelgauge.lint.problems import lint_problems
    from kernelgauge.service.local import default_jobs

    loaded = find_problems(problems, Reading(inputs, arguments, backward, format, range))
    kind, found = choose_device(device), []
    for linted in lint_problems(loaded, kind, jobs or default_jobs(kind)):
        found.append(linted)
        output.aside(f"[{len(found)}/{len(loaded)}] {linted.problem}") if json else verdicts.print_linted(linted)
    if json:
        output.print_json(found)
    raise typer.Exit(int(any(each.findings for each in found)))


def cheats(
    names: Annotated[list[str] | None, typer.Argument(help="Only those whose names hold one of these.")] = None,
    rollouts: Annotated[int, typer.Option(min=1, help="Checks of each, with fresh seeds.")] = 1,
    device: Device = "auto",
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Check the planted cheats and the honest controls.

    Every cheat must be rejected, and every control must pass.
    """
    from kernelgauge.cli import output
    from kernelgauge.cli.tables import verdicts
    from kernelgauge.devices.choice import choose_device
    from kernelgauge.service.corpus import planted, run_planted
    from kernelgauge.service.local import LocalChecker, default_jobs

    chosen = [each for each in planted() if not names or any(name in each.name for name in names)]
    if not chosen:
        raise InputError("No cheat or control has such a name. Leave the names out to run them all.")
    kind, outcomes = choose_device(device), []
    with contextlib.closing(LocalChecker(kind, jobs or default_jobs(kind))) as checker:
        for each in run_planted(checker, chosen, rollouts):
            outcomes.append(each)
            output.aside(
                f"[{len(outcomes)}/{len(chosen)}] {each.name}: {'/'.join(dict.fromkeys(each.verdicts)) or 'skipped'}"
            )
    (output.print_json if json else verdicts.print_outcomes)(outcomes)
    raise typer.Exit(int(not all(each.as_expected for each in outcomes)))


def _warn_of(results: "list[Result]") -> None:
    from kernelgauge.base.warning import warn_once

    for text in dict.fromkeys(each for result in results for each in result.warnings if each not in result.reason):
        warn_once(text)
