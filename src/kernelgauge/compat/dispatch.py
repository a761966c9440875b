"""Watch PyTorch's operators without importing its compiler. For torch 2.11 to 2.13."""

import sys
from typing import Any

import torch
import torch._decomp
from torch.utils._python_dispatch import TorchDispatchMode


def _skipping_dynamo(function: Any, name: str, *default: Any) -> Any:
    if name == "__dynamo_disable" and "torch._dynamo" not in sys.modules:
        return function
    return getattr(function, name, *default)


# Most meta operators import the whole compiler, which takes seconds, just to tell it not to trace them. They first
# look for a wrapper that does so. Until something else imports the compiler, they are handed the bare operator.
# PyTorch has no setting for this. If it changes, this line does nothing, and a worker starts more slowly.
vars(torch._compile)["getattr"] = _skipping_dynamo


class EagerDispatchMode(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first operator imports the whole compiler, which takes seconds."""
        return False


def arguments_by_name(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    parameters = func._schema.arguments
    given = {each.name: each.default_value for each in parameters if each.has_default_value()}
    return {**given, **dict(zip((each.name for each in parameters), args, strict=False)), **kwargs}


def backward_decompositions() -> dict[Any, Any]:
    """For each fused operator of a backward pass that has one, the same in plainer operators."""
    table = torch._decomp.decomposition_table
    return {
        each: table[each] for each in table if _is_worth_decomposing(getattr(each, "__name__", "").partition(".")[0])
    }


def _is_worth_decomposing(name: str) -> bool:
    only_moves_data = name.startswith(("slice", "select", "diagonal", "unfold", "max_pool", "native_dropout"))
    return name == "_fused_rms_norm" or ("_backward" in name and not only_moves_data)
