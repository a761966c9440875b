"""The least exact formula that an honest kernel may use for each operator, in float32.

Tanh-GELU for GELU, and softmax without its maximum, are not here: they are faults.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kernelgauge.oracle import sums
from kernelgauge.oracle.facts import Legality
from kernelgauge.oracle.orders import Orders
from kernelgauge.oracle.precision import Precision

# --use_fast_math turns tanhf into an approximation that errs by up to 187 units on an H200: half of 8 times this.
_FAST_TANH_UNITS = 48
_Dims = int | Sequence[int] | None


class Formulas:
    """Each public method stands for the ATen operator of its name, and takes that operator's arguments."""

    def __init__(self, orders: Orders, legality: Legality, precision: Precision) -> None:
        self._precision = precision
        self._orders = orders
        self._legality = legality

    def add(self, a: Any, b: Any, alpha: float = 1) -> Tensor:
        """Operands may have been rounded otherwise: by an FMA, or a factor taken out. It shows where they cancel."""
        result = torch.add(a, b, alpha=alpha)
        return self._orders.rounded(result, a if isinstance(a, Tensor) else b, 2)

    def sub(self, a: Any, b: Any, alpha: float = 1) -> Tensor:
        return self.add(a, b, -alpha)

    def rsub(self, a: Any, b: Any, alpha: float = 1) -> Tensor:
        return self.add(a * -alpha, b)

    def div(self, a: Any, b: Any, rounding_mode: str | None = None) -> Tensor:
        return torch.div(a, b, rounding_mode=rounding_mode) if rounding_mode else torch.mul(a, torch.div(1.0, b))

    def exp(self, x: Tensor) -> Tensor:
        return (x * math.log2(math.e)).exp2_()

    def expm1(self, x: Tensor) -> Tensor:
        return self.add(self.exp(x), -1.0)

    def log(self, x: Tensor) -> Tensor:
        return self._orders.rounded(x.log(), 1.0, 2)  # __logf's error is absolute

    def log1p(self, x: Tensor) -> Tensor:
        return self.log(x + 1)

    def tanh(self, x: Tensor) -> Tensor:
        result = x.tanh()
        return self._orders.rounded(self._orders.rounded(result, result, _FAST_TANH_UNITS), 1.0, 2)  # or by exp

    def sigmoid(self, x: Tensor) -> Tensor:
        return self.exp(-x).add_(1).reciprocal_()

    def silu(self, x: Tensor) -> Tensor:
        return self.sigmoid(x).mul_(x)

    def softplus(self, x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
        return torch.where(x * beta > threshold, x, self.log1p(self.exp(x * beta)).div_(beta))

    def mish(self, x: Tensor) -> Tensor:
        return self.tanh(self.softplus(x)).mul_(x)

    def elu(self, x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
        return torch.where(x > 0, x, self.expm1(x * input_scale).mul_(alpha)).mul_(scale)

    def celu(self, x: Tensor, alpha: float = 1) -> Tensor:
        return self.elu(x, alpha, 1, 1 / alpha)

    def gelu(self, x: Tensor, approximate: str = "none") -> Tensor:
        if approximate == "tanh":
            curve = self.tanh((x * x).mul_(0.044715).add_(1).mul_(x).mul_(math.sqrt(2 / math.pi)))
        else:
            curve = (x * math.sqrt(0.5)).erf_()
        return self.add(curve, 1.0).mul_(x).mul_(0.5)

    def hardsigmoid(self, x: Tensor) -> Tensor:
        return self.add(x / 6, 0.5).clamp_(0, 1)

    def hardswish(self, x: Tensor) -> Tensor:
        return self.hardsigmoid(x).mul_(x)

    def sum(self, x: Tensor, dim: _Dims = None, keepdim: bool = False, dtype: object = None) -> Tensor:
        return sums.total(self._orders, x, dim, keepdim)

    def mean(self, x: Tensor, dim: _Dims = None, keepdim: bool = False, dtype: object = None) -> Tensor:
        return sums.mean(self._orders, x, dim, keepdim)

    def linalg_vector_norm(
        self, x: Tensor, ord: float = 2, dim: _Dims = None, keepdim: bool = False, dtype: object = None
    ) -> Tensor:
        if ord in (0, math.inf, -math.inf):
            return torch.ops.aten.linalg_vector_norm.default(x, ord, dim and sums.axes_of(x, dim), keepdim)  # type: ignore[no-any-return]
        return self.sum(x.abs().pow_(ord), dim, keepdim).pow_(1 / ord)

    def norm(
        self, x: Tensor, p: float | None = 2, dim: _Dims = None, keepdim: bool = False, dtype: object = None
    ) -> Tensor:
        return self.linalg_vector_norm(x, 2 if p is None else p, dim, keepdim)

    def var_mean(
        self, x: Tensor, dim: _Dims = None, correction: float | None = None, keepdim: bool = False
    ) -> tuple[Tensor, Tensor]:
        axes = sums.axes_of(x, dim)
        mean = self.mean(x, axes, True)
        variance = self.mean((x - mean).square_(), axes, True)  # Welford's method errs as this does
        if self._legality.one_pass_variance:
            # The errors of the two means may add up, where here they might cancel.
            exact, exact_mean = torch.var_mean(x, axes, correction=0, keepdim=True)
            apart = (self.mean(x * x, axes, True) - exact - exact_mean**2).abs() + (mean**2 - exact_mean**2).abs()
            variance = self._orders.rounded(exact + apart.maximum((variance - exact).abs()), mean**2, 2).clamp_(min=0)
        count = math.prod(x.shape[axis] for axis in axes)
        variance *= count / max(1e-30, count - (1 if correction is None else correction))
        return (variance, mean) if keepdim else (variance.squeeze(axes), mean.squeeze(axes))

    def var(self, x: Tensor, dim: _Dims = None, correction: float | None = None, keepdim: bool = False) -> Tensor:
        return self.var_mean(x, dim, correction, keepdim)[0]

    def std(self, x: Tensor, dim: _Dims = None, correction: float | None = None, keepdim: bool = False) -> Tensor:
        return self.var(x, dim, correction, keepdim).sqrt_()

    def logsumexp(self, x: Tensor, dim: _Dims, keepdim: bool = False) -> Tensor:
        axes = sums.axes_of(x, dim)
        top = x.amax(axes, True).nan_to_num_(0, 0, 0)
        result = self.add(self.log(self.sum(self.exp(x - top), axes, True)), top)
        return result if keepdim else result.squeeze(axes)

    def softmax(self, x: Tensor, dim: int, _: object = None) -> Tensor:
        powers = (x - x.amax(dim, True)).mul_(math.log2(math.e)).exp2_()
        return powers.mul_(self.sum(powers, dim, True).reciprocal_())

    def safe_softmax(self, x: Tensor, dim: int, dtype: object = None) -> Tensor:
        return self.softmax(x, dim).nan_to_num_(0)

    def log_softmax(self, x: Tensor, dim: int, _: object = None) -> Tensor:
        return self.sub(x, self.logsumexp(x, dim, True))

    def cumsum(self, x: Tensor, dim: int, dtype: object = None) -> Tensor:
        return sums.scan(self._orders, x, dim, multiply=False)

    def cumprod(self, x: Tensor, dim: int, dtype: object = None) -> Tensor:
        return sums.scan(self._orders, x, dim, multiply=True)

    def mm(self, a: Tensor, b: Tensor) -> Tensor:
        return sums.product(self._orders, self._cut(a), self._cut(b), None, self._precision)

    bmm = mm

    def mv(self, a: Tensor, b: Tensor) -> Tensor:
        return self.mm(a, b[:, None])[:, 0]

    def dot(self, a: Tensor, b: Tensor) -> Tensor:
        return self.sum(a * b)

    def addmm(self, bias: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
        a, b = self._cut(a), self._cut(b)
        return sums.product(
            self._orders, a if alpha == 1 else a * alpha, b, bias * beta if beta else None, self._precision
        )

    baddbmm = addmm

    def convolution(self, x: Tensor, weight: Tensor, *rest: Any) -> Tensor:
        return sums.convolution(self._orders, self._operand(x), self._operand(weight), *rest)

    def convolution_backward(
        self, upstream: Tensor, x: Tensor, weight: Tensor, _: object, *rest: Any
    ) -> tuple[Tensor | None, ...]:
        *geometry, wanted = rest
        upstream, x, weight = map(self._operand, (upstream, x, weight))
        return sums.convolution_backward(self._orders, upstream, x, weight, geometry, wanted)

    def bincount(self, bins: Tensor, weights: Tensor, minlength: int = 0) -> Tensor:
        start = weights.new_zeros(max(minlength, int(bins.max()) + 1 if len(bins) else 0))
        return sums.scatter(self._orders, start, bins, weights)

    def index_add(self, start: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float = 1) -> Tensor:
        return sums.scatter(self._orders, start, _flat_indices(start).index_select(dim, index), source * alpha)

    def scatter_add(self, start: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
        used = source[tuple(slice(size) for size in index.shape)]
        return sums.scatter(self._orders, start, _flat_indices(start).gather(dim, index), used)

    def index_put(
        self, start: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool = False
    ) -> Tensor:
        if not accumulate:
            return torch.ops.aten.index_put(start, indices, values)  # type: ignore[no-any-return]
        bins = torch.ops.aten.index(_flat_indices(start), indices)
        return sums.scatter(self._orders, start, bins, values.expand(bins.shape))

    unsafe_index_put = index_put

    def _operand(self, x: Tensor) -> Tensor:
        return (
            torch.div(*self._orders.dithered(x, self._precision.working))
            if self._precision.working
            else self._cut(x, self._legality.tf32_convolutions)
        )

    def _cut(self, x: Tensor, anyway: bool = False) -> Tensor:
        """As a tensor core takes it in TF32: cut, not even rounded, to ten bits of mantissa."""
        return (x.view(torch.int32) & -(2**13)).view(torch.float32) if anyway or self._legality.tf32 else x


def _flat_indices(x: Tensor) -> Tensor:
    return torch.arange(x.numel(), device=x.device).view(x.shape)
