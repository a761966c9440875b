"""What happens as a task makes its inputs: which tensors stay empty, and which draw each of the others comes from."""

import weakref
from collections.abc import Callable
from typing import Any

import torch

from kernelgauge.task.draws import Draws
from kernelgauge.task.recipe import Range, Recipe
from kernelgauge.task.tensors import bytes_of, storages_in, tensors_in

_EMPTY = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")


class Drawing(Draws):
    """Also gives `torch.empty` zeros, so that every process has the same input."""

    def __init__(self, recipe: Recipe, device: torch.device, within: Range) -> None:
        super().__init__(recipe, device, within)
        self._empty: dict[torch.UntypedStorage, tuple[torch.Tensor, int]] = {}
        self._origins: weakref.WeakKeyDictionary[torch.UntypedStorage, int] = weakref.WeakKeyDictionary()

    def call(self, func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        made, name = super().call(func, args, kwargs), getattr(func, "__name__", "")
        if name in _EMPTY:
            bytes_of(made.untyped_storage()).zero_()
            self._empty[made.untyped_storage()] = made, made._version
        elif not name.endswith("_like") and not name.startswith("new_"):
            for number in list(filter(None, map(self.origin_of, tensors_in(args))))[:1]:
                for storage in storages_in(args[0] if name == "__setitem__" else made):
                    self._origins.setdefault(storage, number)
        return made

    def note(self, drawn: torch.Tensor, number: int) -> None:
        self._origins[drawn.untyped_storage()] = number

    def origin_of(self, tensor: torch.Tensor) -> int:
        """The first draw that went into it, or 0."""
        return self._origins.get(tensor.untyped_storage(), 0) if tensor.layout == torch.strided else 0

    def left_empty(self, tensor: torch.Tensor) -> bool:
        made, version = self._empty.get(tensor.untyped_storage(), (tensor, -1))
        return made._version == version
