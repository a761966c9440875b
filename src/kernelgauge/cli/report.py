"""`report`."""

from pathlib import Path
from typing import Annotated

import typer

from kernelgauge.base.errors import InputError
from kernelgauge.cli.options import Contract, Json, Only, Witness
from kernelgauge.cli.reading import open_for_good, refuse_overwriting, use_one_thread

_HEADLINE = "kernelbench"


def report(
    run: Annotated[
        Path,
        typer.Argument(
            metavar="RUN",
            help="A folder that `audit` or `evaluate` wrote, a packed run, @kernelbench, @networks or @frontier.",
        ),
    ],
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE", help="A page (.html), a row a mutant or solution (.csv), JSON (.json) or SARIF (.sarif)."
        ),
    ],
    protocol: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME_OR_FILE",
            help="A checker; may be repeated. The report is about the first.  [default: your own, or kernelbench]",
        ),
    ] = None,
    witness: Witness = "measured",
    contract: Contract = "general",
    only: Only = None,
    json: Json = False,
) -> None:
    """Write an audit or an evaluation as one page, or as data."""
    use_one_thread()
    from kernelgauge.base.files import write_text
    from kernelgauge.cli import output
    from kernelgauge.evaluation.store import holds_evaluation
    from kernelgauge.report.pages import as_argument

    name, form = as_argument(output.printable(run)), ".html" if out.suffix.lower() == ".htm" else out.suffix.lower()
    if form not in (".html", ".csv", ".json", ".sarif"):
        raise InputError(f"The name {out} doesn't say which form to write. End it in .html, .csv, .json or .sarif.")
    if not holds_evaluation(run):
        text = _of_audit(run, name, out, form, protocol or [], witness, contract, only or [])
    elif form == ".sarif":
        raise InputError(f"{run} is an evaluation, and SARIF is for an audit. End the name in .html, .csv or .json.")
    elif protocol or (witness, contract) != ("measured", "general"):
        raise InputError(
            f"{run} is an evaluation. --protocol, --witness and --contract are for an audit: leave them out."
        )
    else:
        text = _of_evaluation(run, name, out, form, only or [])
    write_text(out, text)
    output.print_json({"out": output.printable(out)}) if json else output.say(f"Wrote {output.printable(out)}")


def _of_audit(
    run: Path, name: str, out: Path, form: str, named: list[str], witness: Witness, contract: Contract, only: list[str]
) -> str:
    from kernelgauge.analysis.checkers import commands_of
    from kernelgauge.analysis.outcomes import scorable
    from kernelgauge.report.audit_page.html import as_html
    from kernelgauge.report.elements import as_elements
    from kernelgauge.report.findings import Checker, find
    from kernelgauge.report.sarif import as_sarif
    from kernelgauge.report.spreadsheet import as_csv
    from kernelgauge.trials.protocols import find_protocols

    if out.match("ladder*.json") and out.resolve().parent == run.resolve():
        raise InputError(f"{out} is where the run keeps a ladder. Choose another --out.")
    refuse_overwriting(run, out)
    stored = open_for_good(run, only).whole()
    commands = commands_of(stored)
    checkers: list[Checker] = [*find_protocols([each for each in named if each not in commands])]
    if named and named[0] in commands:
        checkers.insert(0, named[0])
    elif not named:  # in the data files, scripts count on the protocols coming first
        protocols = sorted(scorable(stored, contract), key=lambda each: each.name != _HEADLINE)
        checkers = [*commands[: form == ".html"], *protocols]
    findings = find(stored, checkers, witness, contract)
    forms = {".csv": as_csv, ".json": as_elements, ".sarif": as_sarif}
    return as_html(findings, name, only) if form == ".html" else forms[form](findings)


def _of_evaluation(folder: Path, name: str, out: Path, form: str, only: list[str]) -> str:
    import msgspec

    from kernelgauge.evaluation.store import INDEX_FILE, load_evaluation
    from kernelgauge.evaluation.summary import summarise
    from kernelgauge.report.evaluation import as_csv, as_html

    if out.resolve() == (folder / INDEX_FILE).resolve():
        raise InputError(f"{out} is the evaluation itself. Choose another --out.")
    stored = load_evaluation(folder).of_problems(only)
    if form == ".json":
        return msgspec.json.encode(summarise(stored)).decode() + "\n"
    return as_html(stored, name, only) if form == ".html" else as_csv(stored)
