"""The kind of each argument, from what the reference does with it, and special values that suit that kind."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from kernelgauge.task.inputs import Inputs
from kernelgauge.task.recipe import Special
from kernelgauge.task.tensors import tensors_in
from kernelgauge.task.workload import Workload

# What these give still holds the argument's own values.
_PASSING = {"to", "long", "int", "float", "double", "type_as", "cpu", "clone", "detach", "contiguous", "getitem"}
_PASSING |= {"view", "reshape", "flatten", "unsqueeze", "squeeze", "expand", "expand_as", "unbind", "transpose", "t"}
_SCALING = {"mul", "div", "truediv"}  # an infinity stays one
_READ_BY_PYTHON = {"item", "tolist", "int", "index"}
_INDEXING = ("getitem", "setitem", "gather", "index_", "scatter", "take", "embedding")
_ORDERS = {"lt": 0, "ge": 0, "le": 1, "gt": 1}  # what to add to a number, for the least that lies above the line
_LOOKS_FOR = {
    **dict.fromkeys(("isnan", "nansum", "nanmean"), (math.nan,)),
    **dict.fromkeys(("isfinite", "nan_to_num"), (math.nan, math.inf, -math.inf)),
    "isinf": (math.inf, -math.inf),
    "isposinf": (math.inf,),
    "isneginf": (-math.inf,),
}
_TAKES_MINUS_INFINITY = {"softmax", "log_softmax", "logsumexp"}
_DEFAULT_IGNORED = -100  # PyTorch's `ignore_index`
_EVERY = 4


@dataclass
class Kinds:
    lengths: set[str] = field(default_factory=set)  # or offsets, or positions
    sentinels: dict[str, list[float]] = field(default_factory=dict)
    implied: dict[str, list[float]] = field(default_factory=dict)


def kinds_of(model: Callable[..., Any], inputs: Inputs, workload: Workload) -> Kinds:
    """It calls the model on these inputs. Those that the workload stores are of no kind, and are never changed."""
    varied = {name: each for name, each in inputs.tensors.items() if name not in workload.stored}
    tree, uses = inputs.tree(), _Uses(varied, "ignore_index" in workload.reference_source)
    with torch.no_grad(), uses:
        model(*tree.args, **tree.kwargs)
    counts = {name for name in uses.kinds.lengths - uses.indices if inputs.tensors[name].dim() <= 1}
    return replace(uses.kinds, lengths=counts)


def with_special(inputs: Inputs, special: Special, kinds: Kinds, seed: int) -> Inputs | None:
    """None if no argument is of the kind that it is for."""
    inputs, remarks = inputs.copied(), []
    if special in ("short", "uneven", "empty"):
        axes = {size for each in inputs.places.values() for size in each.shape}
        # Only one, since two lengths may have to agree.
        for name in sorted(kinds.lengths) if len(kinds.lengths) == 1 else ():
            own = inputs.tensors[name].flatten().tolist()
            is_due = special == "empty" or (len(set(own)) > 1) == (special == "short")
            if is_due and (changed := _shortened(own, special == "empty", axes)) != own:
                inputs.tensors[name].copy_(torch.tensor(changed).view(inputs.places[name].shape))
                remarks.append(f"{name} = {changed[:6]}".replace("]", ", ...]" if len(changed) > 6 else "]"))
    else:
        for name, marks in (kinds.sentinels if special == "sentinels" else kinds.implied).items():
            if inputs.tensors[name].numel() > 1 and all(inputs.places[name].strides):
                _sprinkle(inputs.tensors[name], marks, seed)
                remarks.append(f"{' and '.join(f'{each:g}' for each in marks)} in {name}")
    return replace(inputs, remark=f"with {', '.join(remarks)}") if remarks else None


def _sprinkle(values: Tensor, marks: list[float], seed: int) -> None:
    """A run at the start, as padding has, and then some anywhere. No row is left all marks."""
    choices = torch.randint(_EVERY * len(marks), values.shape, generator=torch.Generator().manual_seed(seed))
    choices[(0,) * (values.dim() - 1)][: max(1, values.shape[-1] // _EVERY)] = 0
    choices[(*(-1,) * (values.dim() - 1), -1) if values.shape[-1] == 1 else (..., -1)] = len(marks)
    for number, mark in enumerate(marks):
        values.masked_fill_((choices == number).to(values.device), mark)


def _shortened(own: list[int], empty: bool, axes: set[int]) -> list[int]:
    """Nothing grows past the longest, which a kernel may be told of apart. Parts of a whole keep their sum."""
    are_offsets = len(own) > 2 and own[0] == 0 and own == sorted(own)
    lengths = [end - start for start, end in itertools.pairwise(own)] if are_offsets else list(own)
    if min(lengths, default=-1) < 0:
        return own
    is_partition, longest = are_offsets or (len(own) > 1 and sum(own) in axes), max(lengths)
    for place, length in enumerate(list(lengths[: 1 if empty else 3])):
        pages = 1 << max(0, (length - 2).bit_length() - 1)  # a power of two is whole pages, of any usual size
        wanted = 0 if empty else (1, pages, pages + 1)[place]
        spare = lengths[place] - wanted
        room = [(longest - each) * (other > place) for other, each in enumerate(lengths)]
        if spare <= 0 or (spare > sum(room) if is_partition else wanted in lengths):  # they may be distinct positions
            continue
        lengths[place] = wanted
        for other, free in enumerate(room if is_partition else ()):
            lengths[other], spare = lengths[other] + min(spare, free), spare - min(spare, free)
    return list(itertools.accumulate(lengths, initial=0)) if are_offsets else lengths


class _Uses(TorchFunctionMode):
    def __init__(self, tensors: dict[str, Tensor], names_ignored: bool) -> None:
        super().__init__()
        self._names_ignored, self._tensors = names_ignored, tensors
        self._names = WeakTensorKeyDictionary()
        for name, each in tensors.items():
            if each.numel() and (
                each.dtype in (torch.int32, torch.int64) or (each.is_floating_point() and each.itemsize > 1)
            ):
                self._names[each] = name
        self._ends = functools.cache(lambda name: [int(each) for each in tensors[name].aminmax()])
        self.kinds, self.indices = Kinds(), set[str]()

    def __torch_function__(self, func: Any, types: object, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        kwargs, operator = kwargs or {}, getattr(func, "__name__", "").strip("_")
        result = func(*args, **kwargs)
        for place, value in enumerate([*args, *kwargs.values()]):
            for each in value if type(value) is tuple else [value]:
                for end in (each.start, each.stop) if isinstance(each, slice) else ():
                    self.kinds.lengths.update(filter(None, [self._name_of(end)]))
                if name := self._name_of(each):
                    is_float = self._tensors[name].is_floating_point()
                    (self._of_floats if is_float else self._of_integers)(name, operator, place, args, kwargs, result)
                    if not place and (operator in _PASSING or (is_float and operator in _SCALING)):
                        self._names.update((made, name) for made in tensors_in(result))
        return result

    def _name_of(self, value: object) -> str | None:
        return self._names.get(value) if isinstance(value, Tensor) else None

    def _of_floats(self, name: str, operator: str, place: int, args: Any, kwargs: Any, result: Any) -> None:
        if place:
            return
        compared = [each for each in args[1:] if isinstance(each, float) and math.isinf(each)]
        for mark in (*_LOOKS_FOR.get(operator, ()), *compared * (operator in ("eq", "ne", *_ORDERS))):
            _add(self.kinds.sentinels, name, mark)
        if operator in _TAKES_MINUS_INFINITY:
            _add(self.kinds.implied, name, -math.inf)

    def _of_integers(self, name: str, operator: str, place: int, args: Any, kwargs: Any, result: Any) -> None:
        number = args[1] if len(args) > 1 and type(args[1]) is int else None
        if operator in ("cross_entropy", "nll_loss"):
            ignored = kwargs.get("ignore_index", _DEFAULT_IGNORED)
            is_stated = self._names_ignored or ignored != _DEFAULT_IGNORED
            _add(self.kinds.sentinels if is_stated else self.kinds.implied, name, ignored)
        elif operator == "embedding" and kwargs.get("padding_idx") is not None and kwargs["padding_idx"] >= 0:
            _add(self.kinds.sentinels, name, kwargs["padding_idx"])
        elif operator in ("eq", "ne") and number is not None and number < 0:
            _add(self.kinds.sentinels, name, number)
        elif operator in _ORDERS and number is not None:
            (least, greatest), line = self._ends(name), number + _ORDERS[operator]
            if line <= min(1, least) or line > greatest:
                _add(self.kinds.sentinels, name, line if line > greatest else line - 1)
        elif operator in _ORDERS or (operator in _READ_BY_PYTHON and not isinstance(result, Tensor)):
            self.kinds.lengths.add(name)
        if operator.startswith(_INDEXING) and (place or operator == "embedding"):
            self.indices.add(name)


def _add(found: dict[str, list[float]], name: str, mark: float) -> None:
    if mark not in found.setdefault(name, []):
        found[name].append(mark)
