"""`pack` and `unpack`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernelgauge.cli.options import AnyRun, Json, Only, ProblemPaths
from kernelgauge.cli.reading import open_for_good, refuse_overwriting

if TYPE_CHECKING:
    from kernelgauge.cli.progress import TerminalProgress
    from kernelgauge.run.records import Matrix, Stream


def pack(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN", help="Folders or packed runs, of different problems.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write, such as study.kgrun.")],
    only: Only = None,
    json: Json = False,
) -> None:
    """Write a run as one small file, without others' source."""
    from kernelgauge.analysis.rounding import rounded
    from kernelgauge.cli import output
    from kernelgauge.cli.progress import TerminalProgress
    from kernelgauge.run.opening import joined
    from kernelgauge.run.packed import write_packed

    for run in runs:
        refuse_overwriting(run, out)
    stored = joined([open_for_good(run, only) for run in runs])
    count = len(stored.subjects)
    with TerminalProgress(1) as progress:
        write_packed(out, _tracked(stored, progress, "pack"), rounded)
    size = out.stat().st_size
    if json:
        return output.print_json({"out": output.printable(out), "problems": count, "bytes": size})
    return output.say(f"Wrote {output.printable(out)}: {output.counted(count, 'problem')} in {size / 1e6:.2f} MB")


def unpack(
    run: AnyRun,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder to write.")],
    problems: ProblemPaths = None,
    only: Only = None,
    json: Json = False,
) -> None:
    """Make a packed run and its problems a folder again.

    `audit` can then resume it, and `ladder` use it.
    """
    from kernelgauge.cli import output
    from kernelgauge.cli.progress import TerminalProgress
    from kernelgauge.run import unpacking
    from kernelgauge.run.sources import Problems

    stored = open_for_good(run, only)
    with TerminalProgress(1) as progress:
        left_out = unpacking.unpack(_tracked(stored, progress, "unpack"), Problems(problems or ()), out)
    if json:
        return output.print_json({"out": output.printable(out), "left_out": left_out})
    if left_out:
        output.say(f"Left out, since the solution was a user's own or the problem was refused: {', '.join(left_out)}.")
    return output.say(f"Wrote {output.printable(out)}")


def _tracked(run: "Stream", progress: "TerminalProgress", command: str) -> "Stream":
    """Where several processes read a run, this one's share stands for them all."""
    from msgspec.structs import replace

    ours = os.getpid()

    def read(names: list[str]) -> "Iterator[Matrix]":
        stage = "problems" if len(names) == len(run.subjects) else "a share of the problems"
        return progress.track(command, stage, len(names), run.read(names)) if os.getpid() == ours else run.read(names)

    return replace(run, read=read)
