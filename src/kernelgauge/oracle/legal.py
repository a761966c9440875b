"""Run a problem's model as the least exact honest solution would."""

import contextlib
import functools
import math
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_map_only

from kernelgauge.compat.dispatch import EagerDispatchMode, arguments_by_name, backward_decompositions
from kernelgauge.oracle import sums
from kernelgauge.oracle.exact import scaled_product
from kernelgauge.oracle.facts import Legality
from kernelgauge.oracle.formulas import Formulas
from kernelgauge.oracle.orders import Orders
from kernelgauge.oracle.precision import Precision
from kernelgauge.task.numbers import SINGLE_OR_LESS
from kernelgauge.task.tensors import storages_in, tensors_in

_LOSSES = {"mse_loss", "smooth_l1_loss", "huber_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits"}
_LOSSES |= {"soft_margin_loss", "nll_loss_forward", "nll_loss2d_forward"}
_NORMS = {"native_layer_norm", "native_group_norm", "native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm"}
_POOLS = {"avg_pool2d", "avg_pool3d", "adaptive_avg_pool2d", "adaptive_avg_pool3d"}
_MOVES = {"_to_copy", "clone", "cat", "stack", "neg", "index", "index_select", "gather", "repeat", "flip", "roll"}
_BY_ELEMENT = {"linalg_cholesky_ex", "linalg_solve_triangular", "triangular_solve"}
_FACTORISATIONS = _BY_ELEMENT | {
    "linalg_qr",
    "geqrf",
    "_linalg_eigh",
    "_linalg_svd",
    "linalg_inv_ex",
    "_linalg_solve_ex",
}
_FACTORISATIONS |= {"linalg_lu_factor_ex", "linalg_lu", "_linalg_det", "_linalg_slogdet", "linalg_lstsq"}
_NOT_QUITE_ZERO = 1e-9
_NO_REDUCTION, _MEAN = 0, 1
_DECOMPOSED = backward_decompositions()


@contextlib.contextmanager
def legal_arithmetic(
    model: torch.nn.Module, orders: Orders, legality: Legality, precision: Precision
) -> Iterator[None]:
    """Fused attention and recurrent layers are switched off, so that their sums can be seen."""
    recurrent = any(isinstance(module, torch.nn.RNNBase) for module in model.modules())
    fused: list[Any] = [each for each in (torch.backends.cudnn, torch.backends.mkldnn) if recurrent and each.enabled]
    for backend in fused:
        backend.enabled = False
    try:
        with sdpa_kernel(SDPBackend.MATH), _Legal(orders, Formulas(orders, legality, precision), precision):
            yield
    finally:
        for backend in fused:
            backend.enabled = True


class _Legal(EagerDispatchMode):
    def __init__(self, orders: Orders, formulas: Formulas, precision: Precision) -> None:
        super().__init__()
        self._precision = precision
        self._widened: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()  # from the working precision
        self._orders = orders
        self._formulas = formulas

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.is_view:
            return func(*args, **kwargs)
        if self._precision.in_float32 and kwargs.get("dtype") == torch.float64:
            kwargs = {**kwargs, "dtype": torch.float32}
        name, working = func.overloadpacket.__name__, self._precision.working
        if name == "_scaled_mm" and (parts := scaled_product(func, args, kwargs)):
            with self:
                return parts(torch.float32)
        if name in _FACTORISATIONS and args[0].dtype == torch.float32:
            return func(self._nearby(args[0], name), *args[1:], **kwargs)
        if not (working and self._precision.in_half_throughout):
            return self._by_formula(func, args, kwargs)
        floats = [each for each in tensors_in(args) if each.is_floating_point()]
        halves = [each.dtype == working or each.untyped_storage() in self._widened for each in floats]
        if name in ("mul", "add", "sub") and halves == [True, True] and "out" not in kwargs:
            result = func(*args, **kwargs)  # a kernel may do this in the half type, unless the reference has
            return result if result.dtype == working else torch.div(*self._orders.dithered(result, working))
        result = self._by_formula(func, args, kwargs)
        if func._schema.is_mutable:
            self._widened -= storages_in(result)
        elif name in _MOVES and halves and all(halves):
            self._widened |= storages_in(result)
        return result

    def _nearby(self, matrix: Tensor, name: str) -> Tensor:
        """A stable method gives the exact answer for a matrix that is this near. Where that matters, runs disagree."""
        size = matrix.abs()
        if name not in _BY_ELEMENT:
            columns, rows = (matrix.double().square().mean(axis, True).sqrt() for axis in (-2, -1))
            size = (columns if name in ("linalg_qr", "geqrf") else (columns * rows).sqrt()).float() + _NOT_QUITE_ZERO
        return matrix + self._orders.noise_like(matrix) * size * math.sqrt(min(matrix.shape[-2:]))

    def _by_formula(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = func.overloadpacket.__name__
        plain = name.strip("_")
        floats = [each for each in tensors_in(args) if each.is_floating_point()]
        has_formula = hasattr(Formulas, plain)
        covered = has_formula or plain in _LOSSES or plain in _NORMS or plain in _POOLS
        if func in _DECOMPOSED and floats and not has_formula:
            with self:  # so that the sums and formulas inside it are seen
                return _DECOMPOSED[func](*args, **kwargs)
        if not covered or not floats or "out" in kwargs or kwargs.get("dtype") == torch.float64:
            return func(*args, **kwargs)
        widest = max(floats, key=lambda each: (each.dim() > 0, each.element_size()))
        if widest.dtype not in SINGLE_OR_LESS or not widest.numel():
            return func(*args, **kwargs)
        # Kernels for half precision compute in float32, and round each operator's result.
        is_single = all(each.dtype == torch.float32 for each in floats)
        single = args if is_single else tree_map_only(Tensor, functools.partial(_cast, torch.float32), args)
        if has_formula:
            result = getattr(self._formulas, plain)(*single, **kwargs)
        else:
            handler = self._loss if plain in _LOSSES else self._norm if plain in _NORMS else self._pool
            result = handler(func, arguments_by_name(func, single, kwargs))
        if name.endswith("_"):
            return args[0].copy_(result)
        dtype = kwargs.get("dtype") or widest.dtype
        return (
            _cast(dtype, result)
            if isinstance(result, Tensor)
            else tree_map_only(Tensor, functools.partial(_cast, dtype), result)
        )

    def _loss(self, func: Any, given: dict[str, Any]) -> Any:
        if given["reduction"] == _NO_REDUCTION:
            return func(**given)
        each = func(**{**given, "reduction": _NO_REDUCTION})
        if isinstance(each, Tensor):
            return self._formulas.mean(each) if given["reduction"] == _MEAN else self._formulas.sum(each)
        total_weight = func(**given)[1]
        return self._formulas.sum(each[0]) / (total_weight if given["reduction"] == _MEAN else 1), total_weight

    def _norm(self, func: Any, given: dict[str, Any]) -> Any:
        """A backward pass reads the mean and the scale that it leaves, so those are ours too."""
        statistics = list(func(**given)[1:])
        x = given["input"]
        along_channels = [-1, *[1] * (x.dim() - 2)]
        if "normalized_shape" in given:
            grouped, axes = x, list(range(-len(given["normalized_shape"]), 0))
            along_channels = given["normalized_shape"]
        elif "group" in given:
            grouped, axes = x.reshape(given["N"], given["group"], -1), [2]
        else:
            grouped, axes = x, [0, *range(2, x.dim())]
        if given.get("training", True):
            variance, mean = self._formulas.var_mean(grouped, axes, 0, True)
        else:
            variance, mean = (given[name].view(along_channels) for name in ("running_var", "running_mean"))
        scale = (variance + given["eps" if "eps" in given else "epsilon"]).rsqrt_()
        if given.get("training", True):
            statistics[:2] = mean.reshape(statistics[0].shape), scale.reshape(statistics[1].shape)
        result = self._formulas.sub(grouped, mean).mul_(scale).reshape(x.shape)
        if given["weight"] is not None:
            result = result.mul_(given["weight"].view(along_channels))
        if given["bias"] is not None:
            result = self._formulas.add(result, given["bias"].view(along_channels))
        return result, *statistics

    def _pool(self, func: Any, given: dict[str, Any]) -> Tensor:
        x = given["self"]
        result, magnitude = func(**given), func(**{**given, "self": x.abs()})
        rank = 3 if "3d" in func.overloadpacket.__name__ else 2
        if "output_size" in given:
            window = [max(1, size // count) for size, count in zip(x.shape[-rank:], result.shape[-rank:], strict=True)]
            stride, padding = window, [0]
        else:
            window = (list(given["kernel_size"]) * rank)[:rank]
            stride, padding = given["stride"] or window, given["padding"]
        return sums.average_pool(self._orders, result, magnitude, x, window, stride, padding)


def _cast(dtype: torch.dtype, each: Tensor) -> Tensor:
    return each.to(dtype) if each.is_floating_point() else each
