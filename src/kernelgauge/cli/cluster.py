"""`--ray`, which several commands take."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from kernelgauge.devices.choice import DeviceName

if TYPE_CHECKING:
    from kernelgauge.cluster.crew import Cluster

Ray = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Use a Ray cluster: HOST:PORT, or auto. --jobs is then for each GPU or node."),
]


def cluster_at(address: str, device: DeviceName, jobs: int | None) -> "Cluster":
    from kernelgauge.cluster.crew import Cluster

    return Cluster(address, device, jobs, warn)


def warn(text: str) -> None:
    print(f"Warning: {text}\n", end="", file=sys.stderr, flush=True)  # one write, since threads share the stream
