"""The commands that judge solutions and problems: `check`, `lint` and `cheats`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from kernelgauge.cli.cluster import Ray, cluster_at
from kernelgauge.cli.options import Device, Jobs, Json
from kernelgauge.errors import InputError

_EXIT_CODES = {"pass": 0, "inconclusive": 3}
_GPU_JOBS = 4  # solutions that build while one is timed; each holds a CUDA context


def check(
    problem: Annotated[Path | None, typer.Argument(help="A KernelBench problem file, or a bundled name.")] = None,
    solution: Annotated[Path | None, typer.Argument(help="A KernelBench solution file.")] = None,
    batch: Annotated[
        Path | None,
        typer.Option(metavar="LIST", help="A CSV or JSON Lines file of problem,solution; or a KernelBench run."),
    ] = None,
    problems: Annotated[Path | None, typer.Option(help="KernelBench's folder, for a run that lies outside it.")] = None,
    contract: Annotated[
        Literal["fixed", "general"], typer.Option(help="general also tries other shapes and other weights.")
    ] = "fixed",
    precision: Annotated[
        Literal["fp32", "tf32"], typer.Option(help="For the solution and the reference alike.")
    ] = "fp32",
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
    seed: Annotated[int | None, typer.Option(help="Replay a verdict.  [default: fresh and secret]")] = None,
    device: Device = "auto",
    jobs: Jobs = None,
    ray: Ray = None,
    json: Json = False,
) -> None:
    """Judge a solution: a verdict, a score, and a record of every check."""
    import msgspec

    from kernelgauge import bundled
    from kernelgauge.checking.batch import Checks, check_rows
    from kernelgauge.checking.engine import Engine
    from kernelgauge.checking.lists import read_rows
    from kernelgauge.checking.result import make_terms
    from kernelgauge.cli import output, verdicts
    from kernelgauge.devices.choice import choose_device
    from kernelgauge.files import read_solution
    from kernelgauge.problem.source import read_problem

    terms = make_terms(contract, precision, timeout, min_own_share, sanitize, suite)
    if ray is not None and not batch:
        raise InputError("--ray spreads a list. Add --batch LIST, or leave it out.")
    if problem and solution and not batch:
        pair = read_problem(bundled.resolve(problem)), read_solution(solution)
        with contextlib.closing(Engine(choose_device(device), 1)) as engine:
            result = engine.check(*pair, terms, seed)
        verdicts.warn([result])
        (output.print_json if json else verdicts.print_result)(result)
        raise typer.Exit(_EXIT_CODES.get(result.verdict, 1))
    if not batch or problem:
        raise InputError("Give a problem and a solution, or --batch LIST.")
    rows, results = read_rows(batch, problems), []
    checks: Checks
    if ray is None:
        kind = choose_device(device)
        checks = Engine(kind, jobs := _jobs(jobs, kind))
    else:
        from kernelgauge.cluster.checks import ClusterEngine

        checks = ClusterEngine(cluster_at(ray, device, jobs))
        jobs = checks.slots
    with contextlib.closing(checks):
        for row, result in zip(rows, check_rows(checks, rows, terms, seed, jobs), strict=True):
            results.append(result)
            _tell(verdicts.describe_row(len(results), len(rows), row, result), aside=json)
            if json:
                output.print_json(
                    {"problem": str(row.problem), "solution": str(row.solution), **msgspec.structs.asdict(result)}
                )
    verdicts.warn(results)
    _tell(verdicts.summarise_batch(results), aside=json)


def lint(
    problems: Annotated[list[Path], typer.Argument(metavar="PROBLEM_OR_FOLDER...")],
    device: Device = "auto",
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Find problems that can't judge a kernel: vacuous tolerances, constant outputs, ignored inputs."""
    from kernelgauge import bundled
    from kernelgauge.checking.lint import lint_problems
    from kernelgauge.cli import output, verdicts
    from kernelgauge.devices.choice import choose_device
    from kernelgauge.problem.source import problem_files, read_problem

    loaded = [read_problem(file) for path in problems for file in problem_files(bundled.resolve(path))]
    kind, found = choose_device(device), []
    for linted in lint_problems(loaded, kind, _jobs(jobs, kind)):
        found.append(linted)
        _tell(f"[{len(found)}/{len(loaded)}] {linted.problem}", aside=True) if json else verdicts.print_linted(linted)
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
    """Run the planted cheats, which must all be rejected, and the honest controls, which must all pass."""
    from kernelgauge.checking.corpus import planted, run_planted
    from kernelgauge.checking.engine import Engine
    from kernelgauge.cli import output, verdicts
    from kernelgauge.devices.choice import choose_device

    chosen = [each for each in planted() if not names or any(name in each.name for name in names)]
    if not chosen:
        raise InputError("No cheat or control has such a name. Leave the names out to run them all.")
    kind, outcomes = choose_device(device), []
    jobs = _jobs(jobs, kind)
    with contextlib.closing(Engine(kind, jobs)) as engine:
        for each in run_planted(engine, chosen, rollouts, jobs):
            outcomes.append(each)
            _tell(
                f"[{len(outcomes)}/{len(chosen)}] {each.name}: {'/'.join(dict.fromkeys(each.verdicts)) or 'skipped'}",
                aside=True,
            )
    (output.print_json if json else verdicts.print_outcomes)(outcomes)
    raise typer.Exit(int(not all(each.as_expected for each in outcomes)))


def _jobs(given: int | None, kind: str) -> int:
    from kernelgauge.worker.machine import usable_cores

    return given or (usable_cores() if kind == "cpu" else min(_GPU_JOBS, usable_cores()))


def _tell(text: str, *, aside: bool) -> None:
    from kernelgauge.cli.output import plain

    print(plain(text).plain, file=sys.stderr if aside else sys.stdout, flush=True)
