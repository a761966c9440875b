"""What each worker of a check may touch: a solution, its compilers, and on a server its problem."""

import contextlib
import functools
import shutil
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from kernelgauge.base import cache
from kernelgauge.base.errors import UnsupportedError
from kernelgauge.base.warning import warn_once
from kernelgauge.build.artifacts import Built, Extension, Host, Image, Target
from kernelgauge.checking.confirming import doubting
from kernelgauge.checking.messages import BuilderCalls, JudgeCalls, RunnerCalls
from kernelgauge.devices.choice import CAPABILITIES, DeviceKind
from kernelgauge.process.confined import START_TIMEOUT_S, ConfinedPool, ConfinedWorker, new_allowance
from kernelgauge.process.confinement import USUAL_ACCESS, Access, Confinement
from kernelgauge.process.confinement.readable import Readable, Software
from kernelgauge.process.confinement.terms import EVERYTHING, access_in_environment
from kernelgauge.process.fork_server import Spawn
from kernelgauge.process.interfaces import speaking
from kernelgauge.process.machine import memory_share_bytes
from kernelgauge.process.pauses import Pauses
from kernelgauge.process.pool import Pool
from kernelgauge.process.worker import ForkServer, Worker, WorkerLost, search_path
from kernelgauge.task.code import Solution
from kernelgauge.task.importing import folders_of
from kernelgauge.task.task import Task

T = TypeVar("T")
Part = TypeVar("Part", Host, Image)

RUNNER, BUILDER = "kernelgauge.checking.workers.runner", "kernelgauge.checking.workers.builder"
_BUILT_KINDS = ("built", "host", "cubin", "emulated")  # of the cache's entries
_ALL = Readable((EVERYTHING,))


class Sandbox:
    """One solution's process. Of the cache it sees our runtime and its own builds, and no other solution's."""

    def __init__(self, server: ForkServer, spawn: Spawn, readable: Readable, among: Pauses | None = None) -> None:
        self._server, self._memory_bytes, self.readable = server, spawn.memory_bytes, readable
        self.was_turned_down = False  # a build of its own was, through no mistake of its own
        allowance = new_allowance(readable)
        spawn = replace(spawn, arguments=[*spawn.arguments, str(allowance.scratch)])
        self.worker = ConfinedWorker(server, spawn, allowance)
        if among:
            among.add(self.worker)
        self.confinement = self.worker.confine(lambda worker: _as(RunnerCalls, worker).start())

    @property
    def warnings(self) -> list[str]:
        return self.confinement.warnings

    def caller(self, build: Callable[[Any, float], Built], may_meet_a_lack: Callable[[], bool]) -> Callable[..., Any]:
        """As a worker's `call`. `build` answers the runner's questions."""

        def answer(question: Any, seconds_left: float) -> Built:
            try:
                built = build(question, seconds_left)
                return Built(self._give(built.host), self._give(built.image))
            except (UnsupportedError, WorkerLost):
                self.was_turned_down = True
                raise

        return doubting(
            functools.partial(self.worker.call, answer=answer), lambda: self.was_turned_down or may_meet_a_lack()
        )

    def hand_over(self, service: str) -> ConfinedWorker:
        """To a worker that confines itself, in the same scratch folder, where a slow build may lie."""
        self.worker.stop()
        allowance = self.worker.allowance
        allowance = replace(allowance, readable=(*allowance.readable, *_in_cache(*_BUILT_KINDS).paths))
        self.worker = ConfinedWorker(self._server, Spawn(service, [], self._memory_bytes), allowance)
        return self.worker

    def close(self) -> None:
        self.worker.close()

    def give(self, source: Path) -> str:
        """A copy of a file of the cache, where the solution can read it."""
        if not (copy := self.worker.allowance.given / f"{source.parent.name}-{source.name}").exists():
            try:
                shutil.copy(source, copy)
            except OSError as error:
                raise UnsupportedError(f"The build cache in {cache.root()} failed: {error.strerror}") from None
        return str(copy)

    def _give(self, part: Part) -> Part:
        return replace(part, path=self.give(Path(part.path)))


class Sandboxes:
    """`served` is a server's own access. There, problems are a stranger's too, and are confined as solutions are."""

    def __init__(
        self, server: ForkServer, kind: DeviceKind, memory_bytes: int, jobs: int, served: Access | None
    ) -> None:
        self._server, self._kind, self.served = server, kind, served
        self._runner = Spawn(f"{RUNNER}:Runner", [kind], memory_bytes)
        self._builder, self._jobs = Spawn(f"{BUILDER}:Builder", [], memory_share_bytes(jobs)), jobs
        self._compilers = ConfinedPool(server, self._builder, jobs, self._start_compiler)
        self._access = access_in_environment() | (served or USUAL_ACCESS)
        self._software = Software(search_path())
        self._background, self._lock = ThreadPoolExecutor(), threading.Lock()
        self._spare: Future[Sandbox] | None = None
        self._for_the_driver, self._pauses = Readable(), Pauses()

    def start(self) -> None:
        """Once our runtime is built."""
        self._first = self._spare = self._background.submit(self._start_first)

    def close(self) -> None:
        """After the fork server."""
        self._compilers.close()
        self._background.shutdown()
        if self._spare and not self._spare.exception():
            self._spare.result().close()

    @property
    def confinement(self) -> Confinement:
        return self._first.result().confinement

    def refuse_if_unconfined(self, access: Access) -> None:
        if (self._access | access).required and not self._first.exception():
            self.confinement.require()

    @contextlib.contextmanager
    def take(self, task: Task, solution: Solution, access: Access) -> Iterator[Sandbox]:
        readable = self._readable_for(task, solution, access)
        with self._lock:  # the next one starts CUDA while this one builds
            ready, self._spare = self._spare, self._background.submit(self._new, readable)
        assert ready
        if (sandbox := ready.result()).readable != readable or sandbox.worker.is_stale:
            sandbox.close()
            sandbox = self._new(readable)
        with contextlib.closing(sandbox), sandbox.worker.watch:
            if (self._access | access).required:
                sandbox.confinement.require()
            for text in sandbox.warnings:
                warn_once(text)
            yield sandbox

    def pausing(self, judged: Sandbox, that_one_too: bool) -> contextlib.AbstractContextManager[None]:
        """The others may be opening the GPU, or importing a solution that launches kernels."""
        return self._pauses.of_all_but(None if that_one_too else judged.worker)

    @contextlib.contextmanager
    def without_a_gpu(self, task: Task, solution: Solution, access: Access) -> Iterator[Sandbox]:
        spawn = replace(self._runner, arguments=["cpu"])
        with contextlib.closing(Sandbox(self._server, spawn, self._readable_for(task, solution, access))) as sandbox:
            if (self._access | access).required:
                sandbox.confinement.require()
            with sandbox.worker.watch:
                yield sandbox

    def build(self, extension: Extension, target: Target, access: Access, timeout_s: float) -> Built:
        """A compiler runs nothing of a solution's, but `#include` and `.incbin` read whatever they can."""
        with contextlib.ExitStack() as stack:
            compilers: Worker | Pool = self._compilers
            if access.allow_read:  # which the warm ones were not given
                compilers = stack.enter_context(contextlib.closing(self._start_compiler(self._builder, access)))
            return speaking(BuilderCalls, compilers.call, timeout_s=timeout_s).build(extension, target)

    def _start_compiler(self, spawn: Spawn, access: Access = USUAL_ACCESS) -> ConfinedWorker:
        """It needs none of the solution's own headers, which the runner has already put into the text."""
        readable = self._software.installed | Readable((self._access | access).allow_read)
        allowance = new_allowance(readable, [str(cache.root())])
        with (worker := ConfinedWorker(self._server, spawn, allowance)).starting() as inside:
            inside.confine_files(allowance)
        return worker

    def sizers(self) -> Pool:
        return self._for_problems(self._builder, self._jobs, is_judge=False)

    def judges(self, spawn: Spawn, size: int) -> Pool:
        return self._for_problems(spawn, size, is_judge=True)

    def _for_problems(self, spawn: Spawn, size: int, *, is_judge: bool) -> Pool:
        def start(spawn: Spawn) -> ConfinedWorker:
            if is_judge:
                self._build_the_judges_kernels()
            self._first.exception()
            readable = self._readable([], USUAL_ACCESS) | _in_cache(*_BUILT_KINDS * is_judge)
            worker = ConfinedWorker(self._server, spawn, new_allowance(readable))
            worker.confine(lambda _: _as(JudgeCalls, worker).release([]) if is_judge else None)  # opens its device
            return worker

        return ConfinedPool(self._server, spawn, size, start) if self.served else Pool(self._server, spawn, size)

    def _build_the_judges_kernels(self) -> None:
        worker = Worker(self._server, Spawn(f"{BUILDER}:JudgesKernels", [self._kind], None))
        try:
            worker.call("build", type(None), timeout_s=START_TIMEOUT_S)
        finally:
            worker.stop()

    def _readable_for(self, task: Task, solution: Solution, access: Access) -> Readable:
        codes = [each for each in (solution, task.code, task.reference) if each and not each.files]
        self._first.exception()  # it settles what the driver needs
        return self._readable([folder for each in codes for folder in folders_of(each)], access)

    def _readable(self, folders: list[str], access: Access) -> Readable:
        allowed = Readable((self._access | access).allow_read)
        return self._software.with_sources(folders) | allowed | _in_cache("runtime") | self._for_the_driver

    def _new(self, readable: Readable) -> Sandbox:
        return Sandbox(self._server, self._runner, readable, self._pauses)

    def _start_first(self) -> Sandbox:
        try:
            return self._new(self._readable([], USUAL_ACCESS))
        except (UnsupportedError, WorkerLost) as error:
            if error.cause in ("killed", "out_of_memory") or not CAPABILITIES[self._kind].has_own_memory:
                raise
            trouble = str(error)
        # A GPU's driver may need a file that we don't know of. The probe then reports that all can be read.
        sandbox = self._new(self._readable([], USUAL_ACCESS) | _ALL)
        self._for_the_driver = _ALL
        warn_once(f"The GPU's driver starts only with all files readable. With them hidden: {trouble}")
        return sandbox


def _in_cache(*kinds: str) -> Readable:
    return Readable(tuple(str(cache.root() / each) for each in kinds))


def _as(interface: Callable[..., T], worker: Worker) -> T:
    return speaking(interface, worker.call, timeout_s=START_TIMEOUT_S)
