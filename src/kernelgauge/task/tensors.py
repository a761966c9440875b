"""Find tensors, and the memory under them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# The methods of the C type, which no Python code can replace.
RAW: Any = torch._C.TensorBase
_SCALARS = (int, float, bool, type(None))


def tensors_in(value: object) -> list[torch.Tensor]:
    """It is called for each operator of a legal run, so the usual containers skip the general walk."""
    if isinstance(value, torch.Tensor):
        return [value]
    if type(value) in (list, tuple):
        return [found for each in value if type(each) not in _SCALARS for found in tensors_in(each)]  # type: ignore[attr-defined]
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def storages_in(value: object) -> set[torch.UntypedStorage]:
    return {each.untyped_storage() for each in tensors_in(value) if each.layout == torch.strided}


def extent_of(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The elements from a tensor's first to its last, with any gaps and without repeats."""
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def bytes_of(storage: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def bits_of(tensor: torch.Tensor) -> torch.Tensor:
    bits: torch.Tensor = RAW.view(tensor, _INTEGERS[RAW.element_size(tensor)])
    return bits


def same_bits(a: torch.Tensor, b: torch.Tensor) -> bool:
    return bool(RAW.equal(bits_of(a), bits_of(b)))


def same_bytes(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Of two stretches of memory. Word by word, since a comparison makes a flag for each element."""
    whole = len(a) // 8 * 8
    if not whole:
        return bool(RAW.equal(a, b))
    words = RAW.equal(a[:whole].view(torch.int64), b[:whole].view(torch.int64))
    return bool(words and (whole == len(a) or RAW.equal(a[whole:], b[whole:])))
