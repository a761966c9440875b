"""The commands. Each imports what it needs when it runs, so that --help is instant."""

import io
import os
import sys
import warnings
from typing import Annotated

import typer

from kernelgauge import __version__
from kernelgauge.base.errors import KernelgaugeError
from kernelgauge.base.warning import KernelgaugeWarning
from kernelgauge.cli import audits, checks, evaluate, ladder, packing, report, reproduce, rollout, runs, serve
from kernelgauge.cli.options import Json

app = typer.Typer(
    help="Check GPU kernels, and measure which faults other checkers miss.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"kernelgauge {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


app.command()(checks.check)
app.command()(evaluate.evaluate)
app.command()(checks.lint)
app.command()(checks.cheats)
app.command()(audits.audit)
app.command(cls=audits.TestsCommand)(audits.audit_tests)
app.command()(audits.merge)
app.command()(runs.score)
app.command()(runs.cover)
app.command()(runs.mutants)
app.command()(reproduce.reproduce)
app.command()(runs.export)
app.command()(report.report)
app.command()(packing.pack)
app.command()(packing.unpack)
app.command()(ladder.ladder)
app.command()(rollout.rollout)
app.command()(rollout.replay)
app.command()(serve.serve)
app.command()(audits.rules)
app.command()(runs.protocols)


@app.command()
def doctor(json: Json = False) -> None:
    """Say what this machine has, and how to get what it lacks."""
    from kernelgauge.cli import output
    from kernelgauge.cli.doctor import examine, print_findings

    with output.waiting("Looking. The first time, this builds the emulator."):
        findings = examine()
    (output.print_json if json else print_findings)(findings)


def _show_warning(message: Warning | str, *_: object) -> None:
    from kernelgauge.cli import output

    output.warn(str(message))


def main() -> None:
    warnings.showwarning = _show_warning  # type: ignore[assignment]
    warnings.simplefilter("always", KernelgaugeWarning)  # whatever PYTHONWARNINGS says
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal's encoding lacks must not lose a result
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="kernelgauge")
    except KernelgaugeError as error:
        print(f"kernelgauge: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:  # such as a full disk under the output
        if os.environ.get("KERNELGAUGE_DEBUG"):
            raise
        place = f" ({error.filename})" if error.filename else ""
        print(f"kernelgauge: {error.strerror or error}{place}. Mend that, and repeat the command.", file=sys.stderr)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would try the output again as it ends
        sys.exit(KernelgaugeError.exit_code)
