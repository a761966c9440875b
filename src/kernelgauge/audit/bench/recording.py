"""One call of a grafted solution, as steps that can be taken again on the same buffers.

The library was grafted with no data, so a call takes the same steps whatever a mutant makes of the values.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.utils._pytree import tree_map_only

from kernelgauge.audit.bench.swapping import with_bands
from kernelgauge.compat.dispatch import EagerDispatchMode, arguments_by_name
from kernelgauge.devices.base import Device
from kernelgauge.devices.guarding import UNWRITTEN
from kernelgauge.library.catalogue import written_places
from kernelgauge.library.runtime import Entry, Runtime
from kernelgauge.oracle.kernels import Kernels
from kernelgauge.task.tensors import tensors_in

_MOST_OF_MEMORY = 0.7  # for every buffer of the call, and the answers that are held already
_DEPENDS_ON_MORE = {torch.Tag.nondeterministic_seeded, torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


@dataclass
class Allocation:
    written: list[UntypedStorage]


@dataclass
class Operator:
    """One of PyTorch's. Most only copy or rearrange."""

    written: list[UntypedStorage]
    call: Callable[[], Any]
    results: list[Tensor]  # none, for one that works in place

    def redo(self) -> None:
        with torch._C.DisableTorchFunction():
            made = self.call()
            for kept, new in zip(self.results, tensors_in(made), strict=False):
                kept.copy_(new)


@dataclass
class Launch:
    written: list[UntypedStorage]
    site: str | None
    module: Any
    arguments: tuple[Any, ...]
    fingerprint: Tensor  # of what it wrote

    @property
    def only_read(self) -> list[UntypedStorage]:
        return [each for each in _storages(self.arguments) if each not in self.written]


Step = Allocation | Operator | Launch


@dataclass
class Recording:
    steps: list[Step] = field(default_factory=list)
    made_at: dict[UntypedStorage, int] = field(default_factory=dict)  # the step, for all but the model's own


class Recorder(EagerDispatchMode):
    """`recording` ends as None if the call can't be taken again: it keeps state, say, or draws random numbers."""

    def __init__(self, runtime: Runtime, device: Device, kernels: Kernels) -> None:
        super().__init__()
        self._runtime, self._device, self._kernels = runtime, device, kernels
        self._allocate, self._launch = device.guarded_bytes, runtime.launch
        self._unused: weakref.WeakSet[UntypedStorage] = weakref.WeakSet()
        self._bytes_left = _MOST_OF_MEMORY * device.memory_bytes - torch.cuda.memory_allocated()
        self.recording: Recording | None = Recording()
        self.own_launches = 0

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        vars(self._device)["guarded_bytes"], vars(self._runtime)["launch"] = self._on_allocation, self._on_launch
        try:
            with self:
                yield
        finally:
            del vars(self._device)["guarded_bytes"], vars(self._runtime)["launch"]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if self.recording and torch.Tag.inplace_view not in func.tags:
            with _unseen():
                # `contiguous`, `reshape` and `to` count as views, but copy where they must.
                if not func.is_view or not set(_storages(result)) <= set(_storages((args, kwargs))):
                    self._on_operator(func, args, kwargs, result)
        return result

    def _on_operator(self, func: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        if func.overloadpacket.__name__ in UNWRITTEN:
            return self._unused.update(_storages(result))
        if _DEPENDS_ON_MORE.intersection(func.tags) or any(each.layout != torch.strided for each in tensors_in(result)):
            self.recording = None
            return None
        given = _storages((args, kwargs))
        self._first_used(given)
        call = functools.partial(func, *_frozen(args), **_frozen(kwargs))
        if func._schema.is_mutable:
            named = arguments_by_name(func, args, kwargs)
            changed = [named.get(each.name) for each in func._schema.arguments if each.is_write]
            # A norm counts its batches, which changes no output.
            if any(each.is_floating_point() or each.numel() > 1 for each in tensors_in(changed)):
                self._add(Operator(_storages(changed), call, []))
        elif made := [each for each in _storages(result) if each not in given]:
            self._add(Operator(made, call, tensors_in(_frozen(result))), made)
        return None

    def _on_allocation(self, count: int) -> Tensor:
        if count > self._bytes_left:  # first, to free what it holds
            self.recording = None
        with _unseen():
            memory = self._allocate(count)
            self._unused.add(memory.untyped_storage())
        return memory

    def _on_launch(self, entry: Entry, arguments: tuple[Any, ...]) -> None:
        source = self._runtime.sources[entry.kernel]
        outputs = _storages([arguments[i] for i in written_places(source)])
        arguments = tuple(self._with_bands(each, outputs) for each in arguments) if self.recording else arguments
        with torch._C._DisableTorchDispatch():  # what its host code asks of PyTorch is part of the launch
            self._launch(entry, arguments)
        if self.recording:
            module = self._runtime.load(source, entry.flags)
            with _unseen():
                written = self._first_used(_storages(arguments))
                written += [each for each in outputs if each not in written]
                fingerprint = self._kernels.fingerprint(written)
                self.own_launches += len(written)
                self._add(Launch(written, self._runtime.names.get(entry), module, _frozen(arguments), fingerprint))

    def _with_bands(self, argument: Any, outputs: list[UntypedStorage]) -> Any:
        """An input that PyTorch made is copied between bands in a step of its own, and not once for every mutant."""
        bare = isinstance(argument, Tensor) and self._device.lacks_bands(argument)
        return with_bands(self._device, argument) if bare and argument.untyped_storage() not in outputs else argument

    def _first_used(self, storages: list[UntypedStorage]) -> list[UntypedStorage]:
        """A buffer that is never used, such as one that a guarded copy replaces, is not kept."""
        fresh = [each for each in storages if each in self._unused]
        for storage in fresh:
            self._unused.remove(storage)
            self._add(Allocation([storage]), [storage])
        return fresh

    def _add(self, step: Step, made: list[UntypedStorage] | None = None) -> None:
        if recording := self.recording:
            recording.made_at.update(dict.fromkeys(made or (), len(recording.steps)))
            recording.steps.append(step)
            self._bytes_left -= sum(each.nbytes() for each in made or ())
            if self._bytes_left < 0 or not all(each in recording.made_at for each in step.written):
                self.recording = None


@contextlib.contextmanager
def _unseen() -> Iterator[None]:
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        yield


def _storages(value: object) -> list[UntypedStorage]:
    tensors = (each for each in tensors_in(value) if each.layout == torch.strided and each.numel())
    return list(dict.fromkeys(each.untyped_storage() for each in tensors))


def _frozen(value: Any) -> Any:
    """With the shapes that its tensors have now: `unsqueeze_` may change them later."""
    aliases = {id(each): each.detach() for each in tensors_in(value)}
    return tree_map_only(Tensor, lambda each: aliases[id(each)], value)
