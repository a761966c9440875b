"""Trace a problem's model with no data, choose a kernel for each site, and write the solution."""

import collections
import hashlib
import importlib
import pkgutil
from collections.abc import Collection, Sequence
from typing import Any

import torch

from kernelgauge.base.errors import InputError, UnsupportedError
from kernelgauge.build.artifacts import Extension
from kernelgauge.compat.torch_errors import needs_data
from kernelgauge.formats.opening import open_workload
from kernelgauge.library import operators
from kernelgauge.library.catalogue import kernel_source
from kernelgauge.library.handlers import Declined
from kernelgauge.library.interception import run_grafted, tensors_among
from kernelgauge.library.loading import declaration_of, job_of
from kernelgauge.library.runtime import Entry, Runtime
from kernelgauge.library.sites import Graft, Site
from kernelgauge.library.standalone import write_solution
from kernelgauge.task.cost import inputs_without_data
from kernelgauge.task.placement import Placement
from kernelgauge.task.task import Task
from kernelgauge.task.workload import CPU, META


def graft(task: Task, forced: Collection[str] = (), *, tensor_cores: bool = True) -> Graft:
    """`forced` kernels take every site of their job. Dropout must have been switched off, as a device does it."""
    for module in pkgutil.iter_modules(operators.__path__):
        importlib.import_module(f"{operators.__name__}.{module.name}")
    tracer = _Tracer(task.source, forced, tensor_cores)
    _trace(task, tracer)
    entries = tracer.named_entries()
    extensions, sites = list(dict.fromkeys(map(_extension, entries.values()))), []
    for index, (name, entry) in enumerate(entries.items()):
        layer, depth = entry.call.rpartition("/")[0], index / max(1, len(entries) - 1)
        sites.append(Site(name, layer, entry.kernel, depth, extensions.index(_extension(entry))))
    solution = write_solution(task.source, tracer.modules, entries)
    return Graft(solution, extensions, sites, list(tracer.left_to_pytorch))


def _extension(entry: Entry) -> Extension:
    source = kernel_source(entry.kernel)
    return Extension(declaration_of(source), source, ("run",), (), entry.flags)


def _trace(task: Task, tracer: "_Tracer") -> None:
    workload = open_workload(task)
    tree = inputs_without_data(workload).tree()
    try:
        model = workload.model(META)
    except InputError:  # its constructor reads a tensor's values
        model = workload.model(CPU).to(META)
    with workload.blamed("in forward()"), Placement(META):
        try:
            tracer.saw(
                None, tensors_among(run_grafted(tracer, model, lambda: model.forward(*tree.args, **tree.kwargs)))
            )
        except (RuntimeError, NotImplementedError) as error:
            if not needs_data(error):
                raise
            raise UnsupportedError(
                f"The problem {task.name} can't be traced without data, since forward() depends on its tensors' "
                "values. Give it a solution of your own."
            ) from None


class _Tracer(Runtime):
    """Records each launch in place of making it."""

    def __init__(self, problem_source: str, forced: Collection[str], tensor_cores: bool) -> None:
        super().__init__({}, {})
        self.modules: set[str] = set()  # of the handlers that were called
        self._problem_source = problem_source
        self._tensor_cores = tensor_cores  # NVIDIA's
        self._forced = {job_of(kernel): kernel for kernel in forced}
        self._entries: dict[Entry, None] = {}
        self._unread: dict[torch.UntypedStorage, set[tuple[str, str]]] = {}
        self._read: set[tuple[str, str]] = set()

    def choose(self, call: str, step: str, styles: Sequence[str]) -> str:
        styles = [each for each in styles if self._tensor_cores or "wmma" not in each]
        if not styles:
            raise Declined("our only kernel for it needs NVIDIA's tensor cores")
        (job,) = {job_of(each) for each in styles}
        if (call, step, job) not in self.styles:
            digest = hashlib.sha256(repr((self._problem_source, call, step, job)).encode()).digest()
            self.styles[call, step, job] = self._forced.get(job) or styles[int.from_bytes(digest, "big") % len(styles)]
        return self.styles[call, step, job]

    def uses(self, call: str, job: str, when: bool) -> bool:
        return when or job in self._forced

    def is_read(self, call: str, job: str, result: torch.Tensor) -> bool:
        self._unread.setdefault(result.untyped_storage(), set()).add((call, job))
        return True

    def launch(self, entry: Entry, arguments: tuple[Any, ...]) -> None:
        self._entries[entry] = None

    def saw(self, handler: Any, tensors: list[torch.Tensor]) -> None:
        if handler:
            self.modules.add(handler.__module__)
        for tensor in tensors if self._unread else ():
            if tensor.layout == torch.strided:
                self._read |= self._unread.pop(tensor.untyped_storage(), set())

    def named_entries(self) -> dict[str, Entry]:
        dead = {each for writers in self._unread.values() for each in writers} - self._read
        named, seen = {}, collections.Counter[str]()
        for entry in self._entries:
            if (entry.call, job_of(entry.kernel)) not in dead:
                name = "/".join(filter(None, (entry.call, entry.step, entry.kernel)))
                seen[name] += 1
                named[name if seen[name] == 1 else f"{name}#{seen[name]}"] = entry
        return named
