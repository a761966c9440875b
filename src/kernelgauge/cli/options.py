"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from kernelgauge.devices.choice import DeviceName

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A folder that `audit` wrote.")]
AnyRun = Annotated[
    Path,
    typer.Argument(
        metavar="RUN",
        help="A folder that `audit` wrote, a packed run, @kernelbench, @networks or @frontier.",
    ),
]
Only = Annotated[
    list[str] | None,
    typer.Option(metavar="PREFIX", help="Only the problems whose names start so, such as level1/; may be repeated."),
]
ProblemPaths = Annotated[
    list[Path] | None,
    typer.Option(metavar="FOLDER", help="Where a packed run's problems are, such as a KernelBench checkout."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document, and nothing else, on stdout.")]
Device = Annotated[DeviceName, typer.Option(help="cpu is the emulator. auto takes a GPU if there is one.")]
Witness = Annotated[
    Literal["measured", "paper"], typer.Option(help="What proves a fault: our measured bound, or a tolerance of 1e-2.")
]
Contract = Annotated[
    Literal["general", "fixed"], typer.Option(help="fixed counts only faults at the stated shapes and weights.")
]
Ray = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Use a Ray cluster: HOST:PORT, or auto. --jobs is then for each GPU or node."),
]
Jobs = Annotated[int | None, typer.Option(min=1, help="How many cores to use.  [default: all]")]
Inputs = Annotated[
    str | None, typer.Option(metavar="FILE:FUNCTION", help="Makes a plain function's arguments.  [default: get_inputs]")
]
Arguments = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Roles and ranges of arguments, by name, in TOML.")
]
Backward = Annotated[bool, typer.Option("--backward", help="Judge the gradient of every float input and parameter.")]
Format = Annotated[str | None, typer.Option(metavar="NAME", help="The problem's.  [default: told from its files]")]
Range = Annotated[
    Literal["own", "wide"] | None,
    typer.Option(
        help="wide also tries far larger and smaller values.  [default: own if it lists workloads, else wide]"
    ),
]
AllowRead = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH", help="A file or folder that confined code may read; may be repeated."),
]
RequireConfinement = Annotated[
    bool, typer.Option("--require-confinement", help="Refuse to run where a solution can't be wholly confined.")
]
Baseline = Annotated[
    Literal["eager", "compile"], typer.Option(help="On a GPU, time the reference as it is, or under torch.compile.")
]
