"""Copy a model so that the copy uses none of the original's layers."""

import contextlib
import copy
from types import CellType, FunctionType
from typing import Any

from torch.nn import Module
from torch.utils._pytree import tree_leaves

_TORCHS_OWN = frozenset(vars(Module()))  # attributes that every layer has


def copy_model(model: Module) -> Module:
    """`deepcopy` shares functions, so after `self.step = lambda x: layer(x)` a copy would call the original's layer."""
    held = tree_leaves([vars(layer)[name] for layer in model.modules() for name in vars(layer).keys() - _TORCHS_OWN])
    closures = {each: _with_empty_cells(each) for each in held if isinstance(each, FunctionType) and each.__closure__}
    copies: dict[int, Any] = {id(old): new for old, new in closures.items()}
    copied = copy.deepcopy(model, copies)
    for old, new in closures.items():
        for theirs, ours in zip(old.__closure__ or (), new.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # a variable that was never set
                value = theirs.cell_contents
                is_layer = isinstance(value, Module)
                ours.cell_contents = copy.deepcopy(value, copies) if is_layer else copies.get(id(value), value)
    return copied


def _with_empty_cells(function: FunctionType) -> FunctionType:
    cells = tuple(CellType() for _ in function.__closure__ or ())
    twin = FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__, cells)
    twin.__kwdefaults__ = function.__kwdefaults__
    vars(twin).update(vars(function))
    return twin
