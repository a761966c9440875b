"""What a model or a function remembers from one call to the next."""

import functools
import sys
import types
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from kernelgauge.task.tensors import same_bits

_LIBRARIES = {"torch", "triton", "numpy", "kernelgauge", *sys.stdlib_module_names}
_HELD_BY_EVERY_LAYER = ("_parameters", "_buffers", "_modules")
_ABSENT = object()


class Snapshot:
    """Of all that can be reached from `root` through its author's own objects, closures and globals."""

    def __init__(self, root: object) -> None:
        self._seen: dict[int, object] = {}
        self._tensors: list[tuple[Tensor, Tensor]] = []
        # Each holder: how to read it, how to write it, and what it held.
        self._holders: list[tuple[Callable[[], list[Any]], Callable[[list[Any]], object], list[Any]]] = []
        self._norms: list[torch.nn.Module] = []
        self._module = getattr(getattr(root, "__wrapped__", root), "__module__", "")
        self._walk(root)

    def changed(self) -> bool:
        """A norm's running statistics don't count, since no output in training mode depends on them."""
        if any(not _same(read(), was) for read, _, was in self._holders):
            return True
        statistics = {id(each) for norm in self._norms if norm.training for each in norm.buffers()}
        kept = [(each, was) for each, was in self._tensors if id(each) not in statistics]
        return any(each.shape != was.shape or not same_bits(each.detach(), was) for each, was in kept)

    def restore(self) -> None:
        for read, write, was in self._holders:
            if not _same(read(), was):
                write(was)
        for tensor, copy in self._tensors:
            if (tensor.shape, tensor.dtype, tensor.device) != (copy.shape, copy.dtype, copy.device):
                tensor.data = copy.clone()
            elif not same_bits(tensor.detach(), copy):
                tensor.data.copy_(copy)

    def _walk(self, value: Any) -> None:
        if isinstance(value, (int, float, str, type(None))) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, Tensor):
            if value.layout == torch.strided and not value.is_meta and not value.is_complex():
                self._tensors.append((value, value.detach().clone()))
        else:
            for inner in self._within(value):
                self._walk(inner)

    def _within(self, value: Any) -> list[Any]:
        if isinstance(value, torch.nn.modules.batchnorm._NormBase) and value.training:
            self._norms.append(value)
        if isinstance(value, dict):
            return self._hold(lambda: [each for item in value.items() for each in item], _refill(value))
        if isinstance(value, (list, deque, set)):
            return self._hold(lambda: list(value), _refill(value))
        if isinstance(value, tuple):
            return list(value)
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, types.MethodType):
            return [value.__self__, value.__func__]
        if isinstance(value, types.FunctionType):
            return list(self._used_by(value)) if value.__module__ == self._module else []
        if hasattr(value, "__dict__") and not isinstance(value, (type, types.ModuleType)):
            if type(value).__module__.partition(".")[0] not in _LIBRARIES or isinstance(value, types.SimpleNamespace):
                return [vars(value)]
            held = (*_HELD_BY_EVERY_LAYER, "__wrapped__")
            return [vars(value)[name] for name in held if name in vars(value)]
        return []

    def _used_by(self, function: types.FunctionType) -> Iterator[Any]:
        scope, names = function.__globals__, sorted(_names_in(function.__code__))

        def assign(values: list[Any]) -> None:
            for name, value in zip(names, values, strict=True):
                scope.pop(name, None) if value is _ABSENT else scope.update({name: value})

        yield from (vars(function), function.__defaults__, function.__kwdefaults__)
        yield from self._hold(lambda: [scope.get(name, _ABSENT) for name in names], assign)
        cells = [each for each in function.__closure__ or () if each != types.CellType()]

        def enclose(values: list[Any]) -> None:
            for cell, value in zip(cells, values, strict=True):
                cell.cell_contents = value

        yield from self._hold(lambda: [each.cell_contents for each in cells], enclose)

    def _hold(self, read: Callable[[], list[Any]], write: Callable[[list[Any]], object]) -> list[Any]:
        self._holders.append((read, write, held := read()))
        return held


def _refill(container: Any) -> Callable[[list[Any]], None]:
    def write(items: list[Any]) -> None:
        container.clear()
        if isinstance(container, dict):
            container.update(dict(zip(items[::2], items[1::2], strict=True)))
        else:
            (container.update if isinstance(container, set) else container.extend)(items)

    return write


def _same(now: list[Any], was: list[Any]) -> bool:
    pairs = zip(now, was, strict=False)
    return len(now) == len(was) and all(
        a is b or (type(a) is type(b) in (int, float, str) and a == b) for a, b in pairs
    )


def _names_in(code: types.CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*inner)
