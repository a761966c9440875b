"""The commands that read a stored run."""

from pathlib import Path
from typing import Annotated

import typer

from kernelgauge.cli.options import Contract, Json, RunFolder, Witness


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
    from kernelgauge.analysis.outcomes import scorable
    from kernelgauge.analysis.protocols import find_protocols
    from kernelgauge.analysis.scores import score_run
    from kernelgauge.cli import output, tables
    from kernelgauge.run.store import load_run

    chosen, stored = find_protocols(protocol or []), load_run(run)
    (output.print_json if json else tables.print_score)(
        score_run(stored, chosen or scorable(stored, contract), witness, contract)
    )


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


def protocols(json: Json = False) -> None:
    """List the checkers that can be scored."""
    from kernelgauge.analysis.protocols import shipped_protocols
    from kernelgauge.cli import output

    rows = [
        {"name": each.name, "source": each.source, "tolerance": each.compare.atol or None}
        for each in shipped_protocols()
    ]
    (output.print_json if json else output.print_rows)(rows)
