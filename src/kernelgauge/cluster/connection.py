"""Join a cluster that is running, and find its places to work."""

import logging
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

import ray

from kernelgauge.base.errors import InputError, summarise
from kernelgauge.compat.ray_output import keep_ray_off_stdout
from kernelgauge.devices.choice import DeviceName

_CONNECT_TIMEOUT_S = 10
_HINT = "Give --ray the HOST:PORT that `ray start --head` printed, or auto, and run this on one of the cluster's nodes."


@dataclass(frozen=True)
class Place:
    """One GPU with its share of its node's cores; or for the emulator, a node."""

    node_id: str
    host: str
    gpu: int | None  # only tells a node's places apart: Ray chooses the GPU
    cores: int


def connect(address: str) -> None:
    if address != "auto":
        _knock(address)
    keep_ray_off_stdout()
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"The Ray cluster can't be joined ({summarise(error, 600)}). {_HINT}") from None


def uses_gpus(device: DeviceName) -> bool:
    has_gpus = bool(find_places(on_gpus=True))
    if device not in ("auto", "cpu") and not has_gpus:
        raise InputError("The Ray cluster has no GPU. Add a node that has one; --device cpu uses the emulator.")
    return device != "cpu" and has_gpus


def find_places(*, on_gpus: bool) -> list[Place]:
    places = []
    for node in filter(lambda each: each["Alive"], ray.nodes()):
        cores, gpus = (int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU"))
        named = node["NodeID"], f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
        if on_gpus:
            places += [Place(*named, gpu, max(1, cores // gpus)) for gpu in range(gpus)]
        elif cores:
            places.append(Place(*named, None, cores))
    return places


def _knock(address: str) -> None:
    """Ray would try an address that nothing answers at for many minutes, and take `local` as an order to start one."""
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port) or parts.netloc != address:
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), _CONNECT_TIMEOUT_S).close()
    except ValueError:
        raise InputError(f"{address!r} is not a Ray cluster's address. {_HINT}") from None
    except OSError as error:
        raise InputError(f"No Ray cluster answers at {address} ({error.strerror or error}). {_HINT}") from None
