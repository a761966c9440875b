"""The arguments of one call: a tree of any Python objects, whose tensors lie where the task put them.

Tensors are kept as places in stretches of memory. So a copy has their strides, their offsets, the gaps between
their elements, and whatever memory they share.
"""

import copy
import functools
import types
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kernelgauge.task.numbers import SINGLE_OR_LESS
from kernelgauge.task.recipe import Drawn
from kernelgauge.task.tensors import bytes_of, same_bits, same_bytes

_OPAQUE = (type, types.ModuleType, types.FunctionType, types.MethodType, Tensor)


class Place(NamedTuple):
    memory: int
    dtype: torch.dtype
    offset: int  # in elements
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    requires_grad: bool = False

    def within(self, memory: Tensor) -> Tensor:
        elements = memory[: len(memory) // self.dtype.itemsize * self.dtype.itemsize].view(self.dtype)
        # Not as a view, or autograd would take a write to any argument for a write to all.
        return elements.as_strided(self.shape, self.strides, int(elements.storage_offset()) + self.offset).data


@dataclass(frozen=True)
class _Standing:
    """In the tree, for the tensor of this name."""

    name: str


class Tree(NamedTuple):
    args: list[Any]
    kwargs: dict[str, Any]
    names: Sequence[str]  # of `args`

    def leaves(self) -> dict[str, Any]:
        """By name. An object that stands in several places has the name of the first."""
        named = {**dict(zip(self.names, self.args, strict=True)), **self.kwargs}
        seen: set[int] = set()
        return {name: leaf for key, value in named.items() for name, leaf in _leaves(key, value, seen)}


@dataclass(frozen=True)
class Inputs:
    outline: Tree  # with no tensors, so that it can be sent to another process
    places: dict[str, Place]
    memories: list[Tensor]  # as bytes
    unfilled: frozenset[str] = frozenset()  # made as by `torch.empty`
    origins: dict[str, int] = field(default_factory=dict)  # the draw that each was made from, if any
    remark: str = ""  # on what was put in them, beyond what their recipe says

    @staticmethod
    def of(tree: Tree, device: torch.device) -> "Inputs":
        tensors = {name: leaf for name, leaf in tree.leaves().items() if isinstance(leaf, Tensor)}
        outline = copy.deepcopy(tree, {id(each): _Standing(name) for name, each in tensors.items()})
        return Inputs(outline, {}, []).beside(tensors, device)

    def beside(self, tensors: Mapping[str, Tensor], device: torch.device) -> "Inputs":
        """With further tensors, or with these in place of those of their names."""
        places, memories = dict(self.places), list(self.memories)
        numbers: dict[torch.UntypedStorage, int] = {}
        for name, each in tensors.items():
            if each.layout != torch.strided:
                raise TypeError(f"{name} is a sparse tensor. Pass its indices and its values instead")
            if (storage := each.untyped_storage()) not in numbers:
                numbers[storage] = len(memories)
                memories.append(bytes_of(storage).to(device))
            layout = int(each.storage_offset()), tuple(each.shape), each.stride()
            wanted = each.requires_grad or (name in places and places[name].requires_grad)
            places[name] = Place(numbers[storage], each.dtype, *layout, wanted)
        used = sorted({each.memory for each in places.values()})
        places = {name: each._replace(memory=used.index(each.memory)) for name, each in places.items()}
        return replace(self, places=places, memories=[memories[index] for index in used])

    @functools.cached_property
    def tensors(self) -> dict[str, Tensor]:
        return {name: place.within(self.memories[place.memory]) for name, place in self.places.items()}

    @property
    def drawn(self) -> Drawn:
        floats, masks = dict[int, str](), dict[int, str]()
        for name, number in self.origins.items():
            dtype = self.places[name].dtype
            if dtype == torch.bool or (dtype.is_floating_point and number > 0):
                (masks if dtype == torch.bool else floats).setdefault(number, name)
        integers = any(number < 0 and number not in masks for number in self.origins.values())
        pairs = [tuple((name, number) for number, name in each.items()) for each in (floats, masks)]
        return Drawn(pairs[0], pairs[1], integers)

    @property
    def takes_integers(self) -> bool:
        return any(each.dtype in (torch.int32, torch.int64) for each in self.places.values())

    def tree(self, instead: Mapping[str, Tensor] | None = None) -> Tree:
        """In containers of its own, which a call may change."""
        tensors = {**self.tensors, **(instead or {})}
        args, kwargs, names = self.outline
        if not kwargs and all(type(each) is _Standing for each in args):  # as most are, and a tenth of a small check
            return Tree([tensors[each.name] for each in args], {}, names)
        return copy.deepcopy(self.outline, {id(each): tensors[each.name] for each in self._standing})

    @property
    def args(self) -> list[Any]:
        return self.tree().args

    def over(self, memories: list[Tensor]) -> "Inputs":
        return replace(self, memories=memories)

    def copied(
        self, copy_of: Callable[[Tensor], Tensor] = torch.clone, only: Collection[str] | None = None
    ) -> "Inputs":
        """With `only`, just the memory under the tensors of these names."""
        wanted = {place.memory for name, place in self.places.items() if only is None or name in only}
        return self.over([copy_of(each) if index in wanted else each for index, each in enumerate(self.memories)])

    def widened(self) -> "Inputs":
        """A copy in float64."""
        numbers: dict[tuple[int, torch.dtype | None], int] = {}
        places, memories = {}, list[Tensor]()
        for name, place in self.places.items():
            narrow = place.dtype if place.dtype in SINGLE_OR_LESS else None
            if (place.memory, narrow) not in numbers:
                numbers[place.memory, narrow], memory = len(memories), self.memories[place.memory]
                if narrow:
                    whole = Place(0, narrow, 0, (len(memory) // narrow.itemsize,), (1,))
                    memories.append(whole.within(memory).double().view(torch.uint8))
                else:
                    memories.append(memory.clone())
            dtype = torch.float64 if narrow else place.dtype
            places[name] = place._replace(memory=numbers[place.memory, narrow], dtype=dtype)
        return replace(self, places=places, memories=memories)

    def changed_in(self, after: Sequence[Tensor], writable: Collection[str]) -> str | None:
        """An argument that differs in those memories, or beside whose elements they do, but in no writable one."""
        for index, (before, now) in enumerate(zip(self.memories, after, strict=True)):
            names = [name for name, place in self.places.items() if place.memory == index]
            free = [self.tensors[name] for name in names if name in writable]
            if any(each.nbytes == len(before) and each.is_contiguous() for each in free) or same_bytes(before, now):
                continue
            now = now.clone() if free else now
            for name in (each for each in names if each in writable):
                _without_repeats(self.places[name].within(now)).copy_(_without_repeats(self.tensors[name]))
            if not same_bytes(before, now):
                differing = (each for each in names if not same_bits(self.tensors[each], self.places[each].within(now)))
                return next(differing, names[0])
        return None

    @functools.cached_property
    def _standing(self) -> list[_Standing]:
        return [leaf for leaf in self.outline.leaves().values() if isinstance(leaf, _Standing)]


def objects_in(tree: Tree) -> list[Any]:
    found, pending = dict[int, Any](), [*tree.args, *tree.kwargs.values()]
    while pending:
        if id(each := pending.pop()) not in found:
            found[id(each)] = each
            pending += [inner for _, inner in _steps(each)]
    return list(found.values())


def _without_repeats(tensor: Tensor) -> Tensor:
    return tensor[tuple(slice(None) if stride else slice(1) for stride in tensor.stride())]


def _leaves(name: str, value: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
    if isinstance(value, (bool, int, float)):
        yield name, value
        return
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, (Tensor, _Standing)):
        yield name, value
    for step, inner in _steps(value):
        yield from _leaves(name + step, inner, seen)


def _steps(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, dict):
        return [(f".{key}" if isinstance(key, str) else f"[{key!r}]", inner) for key, inner in value.items()]
    if isinstance(value, (list, tuple, deque)):
        fields = getattr(value, "_fields", None)
        return [(f".{fields[i]}" if fields else f"[{i}]", inner) for i, inner in enumerate(value)]
    if isinstance(value, (*_OPAQUE, _Standing)):
        return []
    slots = [name for name in getattr(value, "__slots__", ()) if hasattr(value, name)]
    return [(f".{name}", getattr(value, name)) for name in (*getattr(value, "__dict__", ()), *slots)]
