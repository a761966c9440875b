"""`report`."""

from pathlib import Path
from typing import Annotated

import typer

from kernelgauge.base.errors import InputError
from kernelgauge.cli.options import AnyRun, Contract, Json, Only, Witness
from kernelgauge.cli.reading import open_for_good, refuse_overwriting, use_one_thread

_HEADLINE = "kernelbench"


def report(
    run: AnyRun,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="A page (.html), a row a mutant (.csv), or Stryker's format (.json).")
    ],
    protocol: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME_OR_FILE",
            help="A checker; may be repeated. The report is about the first.  [default: kernelbench, and the rest]",
        ),
    ] = None,
    witness: Witness = "measured",
    contract: Contract = "general",
    only: Only = None,
    json: Json = False,
) -> None:
    """Write a run as one self-contained page, or as data."""
    use_one_thread()
    from kernelgauge.analysis.outcomes import scorable
    from kernelgauge.base.files import write_text
    from kernelgauge.cli import output
    from kernelgauge.report.elements import as_elements
    from kernelgauge.report.findings import find
    from kernelgauge.report.html import as_html
    from kernelgauge.report.sarif import as_sarif
    from kernelgauge.report.spreadsheet import as_csv
    from kernelgauge.trials.protocols import find_protocols

    name = ("./" if str(run).startswith("-") else "") + output.printable(run)
    forms = {".html": lambda each: as_html(each, name), ".csv": as_csv, ".json": as_elements, ".sarif": as_sarif}
    if not (write := forms.get(".html" if out.suffix.lower() == ".htm" else out.suffix.lower())):
        raise InputError(f"The name {out} doesn't say which form to write. End it in .html, .csv, .json or .sarif.")
    if out.match("ladder*.json") and out.resolve().parent == run.resolve():
        raise InputError(f"{out} is where the run keeps a ladder. Choose another --out.")
    refuse_overwriting(run, out)
    chosen, stored = find_protocols(protocol or []), open_for_good(run, only).whole()
    chosen = chosen or sorted(scorable(stored, contract), key=lambda each: each.name != _HEADLINE)
    write_text(out, write(find(stored, chosen, witness, contract)))
    output.print_json({"out": output.printable(out)}) if json else output.say(f"Wrote {output.printable(out)}")
