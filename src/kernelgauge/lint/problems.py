"""Lint problems, each in a worker."""

import contextlib
from collections.abc import Iterator
from typing import Protocol

from msgspec import Struct

from kernelgauge.base.errors import InputError, KernelgaugeError
from kernelgauge.build import toolchain
from kernelgauge.devices.choice import CAPABILITIES, DeviceKind
from kernelgauge.process.fork_server import Spawn
from kernelgauge.process.interfaces import speaking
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


class LinterCalls(Protocol):
    def lint(self, task: Task) -> Linted: ...


def lint_problems(problems: list[Task], kind: DeviceKind, jobs: int) -> Iterator[Linted]:
    """In order. A lone problem that can't be examined is an error; among several, it is a finding."""
    toolchain.fingerprint()
    can = CAPABILITIES[kind]
    spawn = Spawn(f"{_LINTER}:Linter", [kind], None if can.has_own_memory else memory_share_bytes(jobs))
    with contextlib.closing(ForkServer(_LINTER)) as server:
        size = 1 if can.has_own_memory else jobs
        pool = Pool(server, spawn, size)

        def lint(task: Task) -> Linted:
            try:
                return speaking(LinterCalls, pool.call, timeout_s=_TIMEOUT_S).lint(task)
            except KernelgaugeError as error:
                lost = isinstance(error, WorkerLost)
                failure = InputError(f"The problem {task.name} can't be run: {error}.") if lost else error
                if len(problems) == 1:
                    raise failure from None
                finding = Finding("broken" if isinstance(failure, InputError) else "not_examined", str(failure))
                return Linted(task.name, [finding], not can.runs_machine_code)

        with contextlib.closing(pool):
            yield from in_order(lint, problems, size)
