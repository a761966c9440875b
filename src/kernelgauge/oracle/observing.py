"""What one traced call of the reference shows: the role of each argument, any state, and what has a gradient."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from msgspec.structs import replace
from torch import Tensor

from kernelgauge.compat.dispatch import EagerDispatchMode, arguments_by_name
from kernelgauge.oracle.decisions import decision_in
from kernelgauge.task.arguments import Argument, Role, declared_for
from kernelgauge.task.call import Call
from kernelgauge.task.inputs import Inputs, Place
from kernelgauge.task.results import returned_by_name
from kernelgauge.task.state import Snapshot
from kernelgauge.task.tensors import same_bits, same_bytes, storages_in, tensors_in
from kernelgauge.task.workload import Workload

_OVERWRITING = {"copy_", "zero_", "fill_", "normal_", "uniform_"}
_DEPENDS_ON_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_BY_INDEX = ("index", "_index", "scatter", "masked_scatter", "put")
_PUTTING = {"index_put", "index_put_impl", "index_copy", "scatter", "put"}
_WRITTEN, _OLD_READ = 1, 2  # marks on an element: it was written; what it held before that was read
_Use = Literal["read", "overwritten", "updated"]


@dataclass
class Behaviour:
    arguments: list[Argument]
    rebound: tuple[str, ...]
    carries_state: bool
    depends_on_values: bool  # Python saw a value, so another input may take another path
    is_random: bool = False
    decides: bool = False  # see `decisions`
    quantises: bool = False
    needs_distinct: bool = False  # where an index repeats, its answer may depend on the order of its writes
    specials: set[str] = field(default_factory=set)  # the infinities and NaN that it writes in by name
    operators: set[object] = field(default_factory=set)  # those that its forward pass calls
    outputs: dict[str, tuple[torch.Size, torch.dtype]] = field(default_factory=dict)  # those that have a gradient
    parameters: dict[str, tuple[int, ...]] = field(default_factory=dict)


def observe(workload: Workload, model: torch.nn.Module, given: Inputs) -> Behaviour:
    """The model and the inputs are left as they were."""
    inputs, snapshot = given.copied(), Snapshot(model)
    tree = inputs.tree()
    before, generators = tree.leaves(), _generator_states(inputs)
    with torch.no_grad(), _Watch(inputs) as watch:
        returned = [each for _, each in returned_by_name(model(*tree.args, **tree.kwargs))]
    carries_state = snapshot.changed()
    snapshot.restore()
    rebound = tuple(name for name, now in tree.leaves().items() if not _is_same(before.get(name), now))
    differentiable, arguments = workload.differentiable(inputs), []
    for name, place in inputs.places.items():
        role = watch.role_of(place, name in inputs.unfilled)
        written = role in ("updated", "destination")
        # Such as through numpy, where no operator shows it.
        if not watch.wrote_in(place.memory) and not same_bytes(
            given.memories[place.memory], inputs.memories[place.memory]
        ):
            written = not same_bits(given.tensors[name], inputs.tensors[name])
            role = "updated" if written else role
        if role == "updated" and len(returned) == 1 and returned[0] is inputs.tensors[name] and watch.wrote_all(place):
            role = workload.returned_argument
        is_read = role != "destination" and (written or watch.has_read(place))
        is_blank = role == "destination" or (role == "scratch" and not written)
        argument = workload.amended(
            Argument(name, role, written, is_read and name in differentiable, is_read, is_blank)
        )
        if role_given := declared_for(name, workload.task.declared).role:
            is_blank = role_given == "destination"
            argument = replace(
                argument, role=role_given, poisoned=is_blank, gradient=argument.gradient and not is_blank
            )
        arguments.append(argument)
    behaviour = Behaviour(arguments, rebound, carries_state, watch.depends_on_values)
    left = [*returned, *(inputs.tensors[each.name] for each in arguments if each.written)]
    has_codes = any(each.itemsize == 1 and each.dtype != torch.bool for each in tensors_in(left))
    behaviour.quantises = has_codes or (watch.rounds and any(not each.is_floating_point() for each in tensors_in(left)))
    behaviour.needs_distinct = watch.overwrites or (watch.depends_on_values and any(e.written for e in arguments))
    behaviour.decides, behaviour.specials, behaviour.operators = watch.decides, watch.specials, watch.operators
    behaviour.is_random = watch.is_random or not all(map(torch.equal, generators, _generator_states(inputs)))
    del left, inputs, tree, before, returned, watch
    if workload.task.backward:
        behaviour.parameters = {
            name: tuple(each.shape) for name, each in model.named_parameters() if each.requires_grad
        }
    if behaviour.parameters or any(each.gradient for each in arguments):
        behaviour.outputs = _with_gradients(model, Call(given.copied(), arguments))
        snapshot.restore()
    return behaviour


def _with_gradients(model: torch.nn.Module, call: Call) -> dict[str, tuple[torch.Size, torch.dtype]]:
    tree = call.tree_with_sources()[0]
    with torch.enable_grad():
        returned = returned_by_name(model(*tree.args, **tree.kwargs))
        return {name: (each.shape, each.dtype) for name, each in returned if getattr(each, "requires_grad", False)}


def _generator_states(inputs: Inputs) -> list[Tensor]:
    on_gpu = any(each.is_cuda for each in inputs.memories) and torch.cuda.is_initialized()
    return [
        each.get_state() for each in (torch.default_generator, *(torch.cuda.default_generators[:1] if on_gpu else ()))
    ]


def _is_same(before: Any, now: Any) -> bool:
    return before is now or (not isinstance(now, Tensor) and type(before) is type(now) and before == now)


class _Watch(EagerDispatchMode):
    """Notes each use of the inputs' memory, in order."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__()
        self._memories = inputs.memories
        self._numbers = {each.untyped_storage(): index for index, each in enumerate(inputs.memories)}
        self._uses: list[list[tuple[_Use, Place]]] = [[] for _ in inputs.memories]
        self._marks: dict[int, Tensor] = {}
        self._scattered: set[int] = set()  # memories that were written by index
        self.depends_on_values = self.decides = self.rounds = self.is_random = self.overwrites = False
        self.specials: set[str] = set()
        self.operators: set[object] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        result = func(*args, **kwargs)
        self.operators.add(func.overloadpacket)
        self.depends_on_values |= not _DEPENDS_ON_VALUES.isdisjoint(func.tags)
        if found := decision_in(func, args, kwargs):
            self.decides, self.rounds = True, self.rounds or found[0] == "rounding"
        self.specials |= {str(each) for each in args if isinstance(each, float) and not math.isfinite(each)}
        self.is_random |= kwargs.get("generator") is not None
        # `contiguous`, `reshape` and `to` count as views, but copy where they must.
        is_view = torch.Tag.inplace_view in func.tags or (func.is_view and storages_in(result) <= storages_in(args))
        if not is_view and not name.endswith("_like") and not name.startswith("new_"):
            given, parameters = arguments_by_name(func, args, kwargs), func._schema.arguments
            for each in sorted(parameters, key=lambda each: bool(each.is_write)):
                is_whole = each.is_out or name in _OVERWRITING
                self._note(
                    "read" if not each.is_write else "overwritten" if is_whole else "updated", given.get(each.name)
                )
            if name.strip("_") in _PUTTING and not given.get("accumulate") and not given.get("reduce"):
                by_number = any(
                    each.dtype != torch.bool for each in tensors_in(given.get("indices", given.get("index")))
                )
                self.overwrites |= by_number and "value" not in given
            if func._schema.is_mutable and name.startswith(_BY_INDEX):
                self._scattered.update(self._numbers.get(each, -1) for each in storages_in(args[0]))
        return result

    def _note(self, use: _Use, value: Any) -> None:
        for each in tensors_in(value):
            if each.layout == torch.strided and (number := self._numbers.get(each.untyped_storage())) is not None:
                place = Place(number, each.dtype, int(each.storage_offset()), tuple(each.shape), each.stride())
                self._uses[number].append((use, place))

    def wrote_in(self, memory: int) -> bool:
        return any(use != "read" for use, _ in self._uses[memory])

    def has_read(self, place: Place) -> bool:
        return bool(self._uses[place.memory])

    def wrote_all(self, place: Place) -> bool:
        return bool(self._marked(place, _WRITTEN).all()) and place.memory not in self._scattered

    def role_of(self, place: Place, unfilled: bool) -> Role:
        if not self.wrote_in(place.memory):
            return "scratch" if unfilled and not self._uses[place.memory] else "read"
        if not self._marked(place, _WRITTEN).any():
            return "read"
        is_destination = self._marked(place, _WRITTEN).all() and not self._marked(place, _OLD_READ).any()
        return "destination" if is_destination else "updated"

    def _marked(self, place: Place, mark: int) -> Tensor:
        if place.memory not in self._marks:
            marks = self._marks[place.memory] = torch.zeros_like(self._memories[place.memory])
            for use, each in self._uses[place.memory]:
                here = _first_bytes(marks, each)
                found = here if use == "overwritten" else here | (~here & _WRITTEN) * _OLD_READ
                here.copy_(found if use == "read" else found | _WRITTEN)
        return _first_bytes(self._marks[place.memory], place) & mark


def _first_bytes(memory: Tensor, place: Place) -> Tensor:
    """One for each element, and each only once."""
    shape = [size if stride else min(1, size) for size, stride in zip(place.shape, place.strides, strict=True)]
    width = place.dtype.itemsize
    return memory.as_strided(shape, [width * each for each in place.strides], width * place.offset)
