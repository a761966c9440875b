"""Run a model's forward() with its operators sent to their handlers."""

import collections
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack, _pop_mode, _push_mode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from kernelgauge.library.handlers import FUNCTIONS, OPERATORS, Declined, require
from kernelgauge.library.runtime import Call, Runtime

# Besides views: operators that make, copy or rearrange values, and compute none.
_MOVES_DATA = {
    *("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "zeros", "zeros_like", "new_zeros"),
    *("ones", "ones_like", "new_ones", "full", "full_like", "new_full", "fill", "zero", "arange", "linspace", "eye"),
    *("rand", "rand_like", "randn", "randn_like", "randint", "normal", "uniform", "bernoulli", "scalar_tensor"),
    *("clone", "copy", "_to_copy", "lift_fresh_copy", "_local_scalar_dense", "_unsafe_view", "set", "resize"),
    *("cat", "stack", "unsafe_split", "unsafe_split_with_sizes", "flip", "roll", "repeat", "constant_pad_nd"),
    *("index", "index_select", "gather", "embedding", "pixel_shuffle", "pixel_unshuffle", "channel_shuffle", "im2col"),
    *(f"{kind}_pad{rank}d" for kind in ("reflection", "replication") for rank in (1, 2, 3)),
    *("as_strided", "squeeze", "unsqueeze", "transpose", "t", "detach", "record_stream"),  # views made in place
}


def run_grafted(runtime: Runtime, model: torch.nn.Module, forward: Callable[[], Any]) -> Any:
    grafting = _Grafting(runtime, model)
    with (
        register_module_forward_pre_hook(grafting.enter_layer),
        register_module_forward_hook(grafting.leave_layer, always_call=True),
        torch.no_grad(),
        _FunctionMode(grafting),
        _DispatchMode(grafting),
    ):
        return forward()


def tensors_among(*values: object) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


class _Grafting:
    def __init__(self, runtime: Runtime, model: torch.nn.Module) -> None:
        self._runtime = runtime
        self._layers = {id(module): name for name, module in model.named_modules()}
        self._open: list[tuple[str, collections.Counter[str]]] = [("", collections.Counter())]
        self._callers_modes = _get_current_function_mode_stack()
        self._why_not: str | None = None  # while PyTorch runs a function that was declined

    def enter_layer(self, module: torch.nn.Module, *_: object) -> None:
        name = self._layers.get(id(module))  # one that forward() makes belongs to its maker
        self._open.append(self._open[-1] if name is None else (name, collections.Counter()))

    def leave_layer(self, *_: object) -> None:
        self._open.pop()

    def function(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            return self._handle(FUNCTIONS[func], func.__name__, None, args, kwargs)
        except Declined as refusal:
            self._why_not = str(refusal)
        try:
            return func(*args, **kwargs)
        finally:
            self._why_not = None

    def operator(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = func.overloadpacket.__name__
        in_place = name.endswith("_") and not name.endswith("__")
        name = name[:-1] if in_place else name
        handler = OPERATORS.get(f"{name}.{func._overloadname}") or OPERATORS.get(name)
        tensors = tensors_among(args, kwargs)
        self._runtime.saw(None, tensors)
        counts = all(each.numel() == 1 and each.dtype == torch.int64 for each in tensors)  # as a norm does its batches
        if func.is_view or name in _MOVES_DATA or counts:
            return func(*args, **kwargs)
        with _function_modes(self._callers_modes):
            why = self._why_not or "we have no kernel for it"
            try:
                if handler:
                    require(not any(each.is_out for each in func._schema.arguments), "it was given `out`")
                    result = self._handle(handler, name, args[0] if in_place else None, args, kwargs)
                    return args[0].copy_(result) if in_place and result is not args[0] else result
            except Declined as refusal:
                why = str(refusal)
            if any(map(_is_on_device, tensors)):
                self._runtime.left_to_pytorch[f"{name}: {why}"] = None
        return func(*args, **kwargs)

    def _handle(
        self, handler: Any, name: str, target: torch.Tensor | None, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        layer, ordinals = self._open[-1]
        ordinals[name] += 1
        tensors = tensors_among(args, kwargs)
        self._runtime.saw(handler, tensors)
        require(all(each.layout == torch.strided and each.numel() for each in tensors), "a tensor is empty or sparse")
        elsewhere = [each for each in tensors if not _is_on_device(each)]
        if elsewhere:  # PyTorch lets a number in a CPU tensor meet a device's tensor
            here = [each for each in tensors if _is_on_device(each)]
            require(here and not any(each.dim() for each in elsewhere), "a tensor is not on the device")
            args = tuple(each.to(here[0].device) if isinstance(each, torch.Tensor) else each for each in args)
        return handler(Call(self._runtime, f"{layer}/{name}#{ordinals[name]}".lstrip("/"), target), *args, **kwargs)


def _is_on_device(tensor: torch.Tensor) -> bool:
    return tensor.is_cuda or tensor.is_meta


@contextlib.contextmanager
def _function_modes(modes: list[TorchFunctionMode]) -> Iterator[None]:
    """The caller's modes are gone by the time of dispatch. A harness may need them to see what a handler allocates."""
    present = [_pop_mode() for _ in _get_current_function_mode_stack()]
    for mode in modes:
        _push_mode(mode)
    try:
        with torch._C._EnableTorchFunction():
            yield
    finally:
        for _ in modes:
            _pop_mode()
        for mode in reversed(present):
            _push_mode(mode)


class _FunctionMode(TorchFunctionMode):
    def __init__(self, grafting: _Grafting) -> None:
        super().__init__()
        self._grafting = grafting

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._grafting.function(func, args, kwargs or {}) if func in FUNCTIONS else func(*args, **kwargs or {})


class _DispatchMode(TorchDispatchMode):
    def __init__(self, grafting: _Grafting) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._grafting = grafting

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first operator imports the whole compiler, which takes seconds."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._grafting.operator(func, args, kwargs or {})
