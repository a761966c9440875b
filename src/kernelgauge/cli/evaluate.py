"""`evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kernelgauge.base.errors import InputError
from kernelgauge.cli.options import Arguments, Backward, Baseline, Device, Format, Inputs, Jobs, Json, Range, Ray
from kernelgauge.cli.reading import use_one_thread
from kernelgauge.devices.choice import DeviceName

if TYPE_CHECKING:
    from kernelgauge.service.checker import Checker

# These bear on a verdict, so one folder of results holds one choice of them.
_TERMS = "contract inputs arguments range backward precision baseline suite timeout min_own_share sanitize".split()  # noqa: SIM905


def evaluate(
    context: typer.Context,
    folders: Annotated[
        list[Path], typer.Argument(metavar="FOLDER...", help="A folder of solutions for each model, named after it.")
    ],
    problems: Annotated[
        list[Path],
        typer.Option("--problems", metavar="PROBLEMS", help="A folder of problems, or one problem; may be repeated."),
    ],
    out: Annotated[Path, typer.Option(metavar="RESULTS", help="The folder that keeps the results.")],
    retry: Annotated[bool, typer.Option("--retry", help="Check the inconclusive samples again.")] = False,
    contract: Annotated[
        Literal["fixed", "general"] | None, typer.Option(help="As for `check`, like the flags below.")
    ] = None,
    format: Format = None,
    inputs: Inputs = None,
    arguments: Arguments = None,
    range: Range = None,
    backward: Backward = False,
    precision: Literal["fp32", "tf32"] = "fp32",
    baseline: Baseline = "eager",
    suite: Annotated[Path | None, typer.Option(metavar="FILE")] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS")] = 180,
    min_own_share: float = 0,
    sanitize: Annotated[bool, typer.Option("--sanitize")] = False,
    seed: int | None = None,
    device: Device = "auto",
    jobs: Jobs = None,
    ray: Ray = None,
    json: Json = False,
) -> None:
    """Rank models by their solutions: pass@k and fast_p.

    Each result is kept as it comes, so repeating the command checks only what is new.
    """
    use_one_thread()
    from kernelgauge.checking.result import make_terms
    from kernelgauge.cli import output
    from kernelgauge.cli.tables import evaluation as tables
    from kernelgauge.cli.tables.figures import few
    from kernelgauge.evaluation import pipeline
    from kernelgauge.evaluation.problems import Problems
    from kernelgauge.evaluation.samples import FolderReader, model_names
    from kernelgauge.evaluation.summary import summarise
    from kernelgauge.formats.lookup import Reading
    from kernelgauge.run.store import FILENAME

    terms = make_terms(contract, precision, timeout, min_own_share, sanitize, suite, baseline=baseline)
    if (out / FILENAME).exists():
        raise InputError(f"{out} holds an audit. Choose another --out.")
    named, reader = (
        model_names(folders),
        FolderReader(Problems(problems), Reading(inputs, arguments, backward, format, range)),
    )
    with output.waiting("Reading the solutions."):
        read = {name: reader.read(folder) for name, folder in named.items()}
    for name, folder in read.items():
        if folder.strays:
            output.warn(f"These files of {name} fit no problem, and are left out: {few(folder.strays)}.")
    models, emulated = (
        {name: each.samples for name, each in read.items()},
        None if device == "auto" else device == "cpu",
    )
    request = pipeline.Request(models, terms, _given_terms(context), seed, emulated, retry)
    try:
        stored = pipeline.evaluate(request, out, lambda: _open_checker(device, jobs, ray), tables.print_progress)
    except KeyboardInterrupt:
        output.aside("Interrupted. Nothing is lost: repeat the command to resume.")
        raise
    summary = summarise(stored.of_models(list(named)))
    output.print_json(summary) if json else tables.print_summary(summary)
    tell = output.aside if json else output.say
    tell("\n" + "\n".join(tables.notes(summary, out, others=[e for e in stored.index.models if e not in named])))


def _given_terms(context: typer.Context) -> list[str]:
    from kernelgauge.base.files import clean

    words = []
    for option in context.command.params:
        if option.name in _TERMS and (value := context.params[option.name]) != option.default:
            words += [option.opts[0]] if value is True else [option.opts[0], clean(str(value))]
    return words


def _open_checker(device: DeviceName, jobs: int | None, ray: str | None) -> "Checker":
    from kernelgauge.cli.output import warn
    from kernelgauge.service.local import whole_machine

    if ray is None:
        return whole_machine(device, jobs)
    from kernelgauge.cluster.checks import ClusterChecker
    from kernelgauge.cluster.pool import Cluster

    return ClusterChecker(Cluster(ray, device, jobs, warn))
