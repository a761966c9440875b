"""The commands. Each imports what it needs when it runs, so that --help is instant."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from kernelgauge.errors import KernelgaugeError

app = typer.Typer(
    help="Measure which faults a GPU kernel checker misses.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A folder that `audit` wrote.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document, and nothing else, on stdout.")]
Device = Annotated[
    Literal["auto", "cuda", "rocm", "cpu"], typer.Option(help="cpu is the emulator. auto takes a GPU if there is one.")
]
Witness = Annotated[
    Literal["measured", "paper"], typer.Option(help="What proves a fault: our measured bound, or a tolerance of 1e-2.")
]
Contract = Annotated[
    Literal["general", "fixed"], typer.Option(help="fixed counts only faults at the stated shapes and weights.")
]
Jobs = Annotated[int | None, typer.Option(min=1, help="How many cores to use.  [default: all]")]


@app.command()
def audit(
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run's folder. Repeat the command to resume it.")],
    problems: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PROBLEM_OR_FOLDER]...", help="Files, folders or bundled names.  [default: bundled]"),
    ] = None,
    solution: Annotated[Path | None, typer.Option(help="A correct solution, or a folder with one a problem.")] = None,
    sample: Annotated[int | None, typer.Option(min=1, help="Keep at most this many mutants a problem.")] = None,
    device: Device = "auto",
    jobs: Jobs = None,
    unscreened: Annotated[
        bool, typer.Option("--unscreened", help="Launch mutants on the GPU without trying them on the emulator first.")
    ] = False,
    json: Json = False,
) -> None:
    """Plant faults in correct solutions, and see which ones KernelBench's check misses."""
    from kernelgauge.analysis.listing import list_mutants
    from kernelgauge.analysis.protocols import PROTOCOLS
    from kernelgauge.analysis.scores import score_run
    from kernelgauge.audit.pipeline import Options, run_audit
    from kernelgauge.audit.subjects import find_subjects
    from kernelgauge.cli import output, tables
    from kernelgauge.cli.progress import TerminalProgress
    from kernelgauge.devices.choice import choose_device
    from kernelgauge.run.store import load_run
    from kernelgauge.worker.pool import usable_cores

    subjects = find_subjects(problems or [], solution)
    options = Options(choose_device(device), jobs or usable_cores(), sample, screen=not unscreened)
    with TerminalProgress(len(subjects)) as progress:
        run_audit(subjects, out, options, progress)
    run = load_run(out)
    result = score_run(run, PROTOCOLS, "measured", "general")
    if json:
        return output.print_json(result)
    tables.print_score(result)
    return tables.print_survivors(
        {each.name: list_mutants(run, each, "measured", "general") for each in PROTOCOLS}, out
    )


@app.command()
def score(
    run: RunFolder,
    protocol: Annotated[
        list[str] | None, typer.Option(help="A checker to score; may be repeated.  [default: all]")
    ] = None,
    witness: Witness = "measured",
    contract: Contract = "general",
    json: Json = False,
) -> None:
    """Give a run's counts, and each checker's misses by family."""
    from kernelgauge.analysis.protocols import PROTOCOLS, find_protocol
    from kernelgauge.analysis.scores import score_run
    from kernelgauge.cli import output, tables
    from kernelgauge.run.store import load_run

    chosen = [find_protocol(name) for name in protocol] if protocol else PROTOCOLS
    (output.print_json if json else tables.print_score)(score_run(load_run(run), chosen, witness, contract))


@app.command()
def mutants(
    run: RunFolder,
    missed_by: Annotated[
        str | None, typer.Option(metavar="PROTOCOL", help="Only faults that this checker passes.")
    ] = None,
    witness: Witness = "measured",
    contract: Contract = "general",
    json: Json = False,
) -> None:
    """List a run's mutants, each with its change and its witness."""
    from kernelgauge.analysis.listing import list_mutants
    from kernelgauge.analysis.protocols import find_protocol
    from kernelgauge.cli import output, tables
    from kernelgauge.run.store import load_run

    protocol = None if missed_by is None else find_protocol(missed_by)
    (output.print_json if json else tables.print_mutants)(list_mutants(load_run(run), protocol, witness, contract))


@app.command()
def export(
    run: RunFolder,
    mutant_id: Annotated[str, typer.Argument(help="An id that `mutants` lists.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The solution file to write.")],
    json: Json = False,
) -> None:
    """Write one mutant as a standalone KernelBench solution."""
    from kernelgauge.analysis.listing import export_mutant
    from kernelgauge.cli import output
    from kernelgauge.files import write_text
    from kernelgauge.run.store import load_run

    write_text(out, export_mutant(load_run(run), mutant_id))
    output.print_json({"id": mutant_id, "out": str(out)}) if json else print(f"Wrote {out}")


@app.command()
def rules(json: Json = False) -> None:
    """List the rules that plant faults."""
    from kernelgauge.cli import output
    from kernelgauge.mutate.catalogue import describe_rules

    (output.print_json if json else output.print_rows)(describe_rules())


@app.command()
def protocols(json: Json = False) -> None:
    """List the checkers that can be scored."""
    from kernelgauge.analysis.protocols import PROTOCOLS
    from kernelgauge.cli import output

    rows = [{"name": each.name, "source": each.source, "tolerance": each.tolerance} for each in PROTOCOLS]
    (output.print_json if json else output.print_rows)(rows)


@app.command()
def doctor(json: Json = False) -> None:
    """Say which devices and compilers were found, and how to get what is missing."""
    from kernelgauge.cli import output
    from kernelgauge.cli.doctor import examine, print_findings

    (output.print_json if json else print_findings)(examine())


def main() -> None:
    try:
        app(prog_name="kernelgauge")
    except KernelgaugeError as error:
        print(f"kernelgauge: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
