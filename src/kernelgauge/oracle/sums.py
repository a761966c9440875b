"""Operators that add many terms, each with the error of the worst legal order."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from kernelgauge.devices.cuda import set_precision
from kernelgauge.oracle.orders import Orders, Terms
from kernelgauge.oracle.precision import Precision

aten = torch.ops.aten
_ORDER_MATTERS_PAST = 2**14  # terms: beside the rounding of half-precision operands, that of a shorter sum is nothing


def _coordinates(places: Tensor, shape: Sequence[int]) -> list[Tensor]:
    found = []
    for size in reversed(shape):
        found.append(places % size)
        places = places // size
    return found[::-1]


@contextlib.contextmanager
def _roughly() -> Iterator[None]:
    """A magnitude only scales an error. Three digits will do, and tensor cores give those several times sooner."""
    before = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
    set_precision(tf32=True)
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = before


def axes_of(x: Tensor, dims: int | Sequence[int] | None) -> list[int]:
    dims = [dims] if isinstance(dims, int) else dims
    return sorted(dim % x.dim() for dim in dims) if dims and x.dim() else list(range(x.dim()))


def total(orders: Orders, x: Tensor, dims: int | Sequence[int] | None = None, keepdim: bool = False) -> Tensor:
    axes = axes_of(x, dims)
    if not axes:
        return x.clone()
    kept = [axis for axis in range(x.dim()) if axis not in axes]
    rows = x.permute(*kept, *axes)

    def terms(places: Tensor) -> Tensor:
        return (rows[tuple(_coordinates(places, rows.shape[: len(kept)]))] if kept else rows).reshape(len(places), -1)

    magnitude = torch.linalg.vector_norm(x, 1, axes, keepdim)
    return orders.summed(x.sum(axes, keepdim), magnitude, math.prod(x.shape[axis] for axis in axes), terms)


def mean(orders: Orders, x: Tensor, dims: int | Sequence[int] | None = None, keepdim: bool = False) -> Tensor:
    return total(orders, x, dims, keepdim) / math.prod(x.shape[axis] for axis in axes_of(x, dims))


def product(orders: Orders, a: Tensor, b: Tensor, bias: Tensor | None, precision: Precision) -> Tensor:
    """Of matrices, or of batches of them. A kernel may start its sum from the bias."""
    if precision.working:
        (left, first), (right, second) = (orders.dithered(each, precision.working) for each in (a, b))
        with _roughly():  # TF32 holds these exactly
            result = (left @ right).div_(first * second)
        del left, right
    else:
        result = a @ b
    result = result if bias is None else result.add_(bias)
    if precision.working and not precision.multiplies_fp8 and a.shape[-1] <= _ORDER_MATTERS_PAST:
        return result
    with _roughly():
        magnitude = a.abs() @ b.abs()
    magnitude = magnitude if bias is None else magnitude.add_(bias.abs())

    def terms(places: Tensor) -> Tensor:
        *batch, row, column = _coordinates(places, result.shape)
        products = a[(*batch, row)] * b.mT[(*batch, column)]
        if bias is None:
            return products
        return torch.cat([bias.expand(result.shape)[(*batch, row, column)][:, None], products], 1)

    summed = orders.summed_in_fp8 if precision.multiplies_fp8 else orders.summed
    return summed(result, magnitude, a.shape[-1] + (bias is not None), terms)


def convolution(orders: Orders, x: Tensor, weight: Tensor, bias: Tensor | None, *geometry: Any) -> Tensor:
    stride, padding, dilation, transposed, _, groups = geometry
    result = aten.convolution(x, weight, bias, *geometry)
    with _roughly():
        magnitude = aten.convolution(x.abs(), weight.abs(), None if bias is None else bias.abs(), *geometry)
    length, terms = _taps(x, weight, bias, result.shape, stride, padding, dilation, transposed, groups)
    return orders.summed(result, magnitude, length, terms)


def _taps(x: Tensor, weight: Tensor, bias: Tensor | None, shape: torch.Size, *geometry: Any) -> tuple[int, Terms]:
    """How many terms each output of a convolution has, and how to get them."""
    stride, padding, dilation, transposed, groups = geometry
    channels, outputs = x.shape[1] // groups, shape[1] // groups  # of one group

    def terms(places: Tensor) -> Tensor:
        image, output, *position = (each[:, None] for each in _coordinates(places, shape))
        taps = torch.arange(channels * math.prod(weight.shape[2:]), device=x.device)
        channel, *tap = (each[None] for each in _coordinates(taps, (channels, *weight.shape[2:])))
        source_channel = output // outputs * channels + channel
        where, inside = _window(x, position, tap, stride, padding, dilation, transposed)
        weights = weight[(source_channel, output % outputs, *tap) if transposed else (output, channel, *tap)]
        products = x[(image, source_channel, *where)] * weights * inside
        return products if bias is None else torch.cat([bias[output], products], 1)

    return channels * math.prod(weight.shape[2:]) + (bias is not None), terms


def convolution_backward(
    orders: Orders, upstream: Tensor, x: Tensor, weight: Tensor, geometry: list[Any], wanted: list[bool]
) -> tuple[Tensor | None, ...]:
    """The gradients of the input, the weight and the bias, as far as they are `wanted`."""
    stride, padding, dilation, transposed, _, groups = geometry
    results = list(aten.convolution_backward(upstream, x, weight, None, *geometry, [*wanted[:2], False]))
    with _roughly():
        sizes = aten.convolution_backward(upstream.abs(), x.abs(), weight.abs(), None, *geometry, [*wanted[:2], False])
    if wanted[0]:  # the opposite convolution, of the upstream gradient
        length, terms = _taps(upstream, weight, None, x.shape, stride, padding, dilation, not transposed, groups)
        results[0] = orders.summed(results[0], sizes[0], length, terms)
    # A weight joins each element of the coarser tensor to one of the finer.
    coarse, fine = (x, upstream) if transposed else (upstream, x)
    meetings = coarse[:, 0].shape

    def weight_terms(places: Tensor) -> Tensor:
        outer, inner, *tap = (each[:, None] for each in _coordinates(places, weight.shape))
        image, *position = (
            each[None] for each in _coordinates(torch.arange(meetings.numel(), device=x.device), meetings)
        )
        where, inside = _window(fine, position, tap, stride, padding, dilation, False)
        channel = outer // (len(weight) // groups) * weight.shape[1] + inner
        return coarse[(image, outer, *position)] * fine[(image, channel, *where)] * inside

    if wanted[1]:
        results[1] = orders.summed(results[1], sizes[1], meetings.numel(), weight_terms)
    return *results[:2], total(orders, upstream, [0, *range(2, upstream.dim())]) if wanted[2] else None


def average_pool(
    orders: Orders,
    result: Tensor,
    magnitude: Tensor,
    x: Tensor,
    window: list[int],
    stride: list[int],
    padding: list[int],
) -> Tensor:
    def terms(places: Tensor) -> Tensor:
        coordinates = [each[:, None] for each in _coordinates(places, result.shape)]
        tap = [each[None] for each in _coordinates(torch.arange(math.prod(window), device=x.device), window)]
        where, inside = _window(x, coordinates[-len(window) :], tap, stride, padding, [1], False)
        return x[(*coordinates[: -len(window)], *where)] * inside

    return orders.summed(result, magnitude, math.prod(window), terms)


def _window(
    x: Tensor,
    position: list[Tensor],
    tap: list[Tensor],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
) -> tuple[list[Tensor], Tensor]:
    """Where each tap of each output reads the input, and whether that is inside it."""
    where, inside = [], torch.ones((), dtype=torch.bool, device=x.device)
    for axis, size in enumerate(x.shape[-len(tap) :]):
        step, pad, gap = (each[axis % len(each)] for each in (stride, padding, dilation))
        if transposed:
            offset = position[axis] + pad - tap[axis] * gap
            index, inside = offset // step, inside & (offset % step == 0)
        else:
            index = position[axis] * step - pad + tap[axis] * gap
        inside = inside & (index >= 0) & (index < size)
        where.append(index.clamp(0, size - 1))
    return where, inside


def scatter(orders: Orders, start: Tensor, bins: Tensor, values: Tensor) -> Tensor:
    """`start`, with each value added at its flat index in `bins`: a histogram."""
    bins, values = bins.reshape(-1).long(), values.reshape(-1)
    result = start.reshape(-1).double().index_add(0, bins, values.double()).float().view(start.shape)
    magnitude = start.abs().reshape(-1).index_add(0, bins, values.abs()).view(start.shape)
    counts = torch.bincount(bins, minlength=start.numel())
    ends = counts.cumsum(0)
    grouped = values[bins.argsort(stable=True)]

    def terms(places: Tensor) -> Tensor:
        turn = torch.arange(max(1, int(counts[places].max())), device=values.device)[None]
        index = (ends - counts)[places, None] + turn
        return grouped[index.clamp(max=len(grouped) - 1)] * (turn < counts[places, None])

    # Each sampled bin is padded to the longest, so that sets how many fit. The fullest are always among them.
    if not len(bins):
        return result
    longest = max(2, int(counts.max()))
    return orders.summed(result, magnitude, longest, terms, int((2 * counts >= longest).sum()))


def scan(orders: Orders, x: Tensor, dim: int, *, multiply: bool) -> Tensor:
    dim %= max(1, x.dim())
    lines = x.reshape(math.prod(x.shape[:dim]), x.shape[dim] if x.dim() else 1, math.prod(x.shape[dim + 1 :]))
    result = orders.scanned(lines, multiply=multiply)
    if not multiply and lines.numel():
        # A tree rounds other partial sums than a chain does. Where terms cancel, they are far larger than a result.
        low, high = lines.aminmax(dim=1, keepdim=True)
        largest = torch.linalg.vector_norm(result, math.inf, 1, True)
        result = orders.rounded(result, largest * ((low < 0) & (high > 0)), 1)
    result = result.view(x.shape)
    return orders.rounded(result, result if multiply else x, 2)
