"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

import typer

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
