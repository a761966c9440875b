"""`serve`."""

import importlib.util
import os
from pathlib import Path
from typing import Annotated

import typer

from kernelgauge.base.errors import UnsupportedError
from kernelgauge.cli.options import AllowRead, Device, Ray, RequireConfinement


def serve(
    host: Annotated[str, typer.Option(help="Beyond loopback, set KERNELGAUGE_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 10907,
    state: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="For jobs and episodes.  [default: ~/.local/state/kernelgauge/PORT]"),
    ] = None,
    queue: Annotated[int, typer.Option(min=1, max=100_000, help="How many jobs may wait.")] = 1000,
    keep: Annotated[int, typer.Option(min=1, metavar="SECONDS", help="How long results are kept.")] = 86_400,
    device: Device = "auto",
    jobs: Annotated[
        int | None, typer.Option(min=1, max=1024, help="Checks at once.  [default: one a core, and at most 4 a GPU]")
    ] = None,
    ray: Ray = None,
    allow_read: AllowRead = None,
    require_confinement: RequireConfinement = False,
) -> None:
    """Check solutions and play episodes over HTTP.

    It uses every GPU of this machine or of a cluster, or else the emulator.
    """
    if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn", "prometheus_client"))):
        raise UnsupportedError("The server needs an extra: pip install 'kernelgauge[serve]'")
    from kernelgauge.cli import output
    from kernelgauge.process.confinement.terms import make_access
    from kernelgauge.server import running

    access = make_access(allow_read, require_confinement)
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    running.serve(
        running.Options(
            host, port, state or Path(home, "kernelgauge", str(port)), queue, keep, device, jobs, ray, access
        ),
        announce=output.say,
        warn=output.warn,
    )
