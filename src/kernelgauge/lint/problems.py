"""Lint problems, each in a worker."""

import contextlib
from collections.abc import Iterator

from msgspec import Struct

from kernelgauge.base.errors import InputError, KernelgaugeError
from kernelgauge.build import toolchain
from kernelgauge.devices.choice import DeviceKind
from kernelgauge.process.fork_server import Spawn
from kernelgauge.process.machine import memory_share_bytes
from kernelgauge.process.pool import Pool, in_order
from kernelgauge.process.worker import ForkServer, WorkerLost
from kernelgauge.task.task import Task

_LINTER = "kernelgauge.lint.linter"
_TIMEOUT_S = 900


class Finding(Struct):
    kind: str
    detail: str


class Linted(Struct):
    problem: str
    findings: list[Finding]
    emulated: bool
    shrunk_to: dict[str, int] = {}
    # By protocol: the largest relative error of the whole output that passes. Null for an output of zeros.
    blind_band: dict[str, float | None] = {}
    # By protocol: the first scale of normal inputs, from 1 to 10,000, at which a correct kernel fails. Null for none.
    ceiling: dict[str, float | None] = {}


def lint_problems(problems: list[Task], kind: DeviceKind, jobs: int) -> Iterator[Linted]:
    """In order. A lone problem that can't be examined is an error; among several, it is a finding."""
    toolchain.fingerprint()
    emulated = kind == "cpu"
    spawn = Spawn(f"{_LINTER}:Linter", [kind], memory_share_bytes(jobs) if emulated else None)
    with contextlib.closing(ForkServer(_LINTER)) as server:
        size = jobs if emulated else 1
        pool = Pool(server, spawn, size)

        def lint(task: Task) -> Linted:
            try:
                return pool.call("lint", Linted, task, timeout_s=_TIMEOUT_S)
            except KernelgaugeError as error:
                lost = isinstance(error, WorkerLost)
                failure = InputError(f"The problem {task.name} can't be run: {error}.") if lost else error
                if len(problems) == 1:
                    raise failure from None
                finding = Finding("broken" if isinstance(failure, InputError) else "not_examined", str(failure))
                return Linted(task.name, [finding], emulated)

        with contextlib.closing(pool):
            yield from in_order(lint, problems, size)
