"""Convolution and transposed convolution, in 1 to 3 dimensions."""

import math
from collections.abc import Sequence

from torch import Tensor

from kernelgauge.library.handlers import Kernels, operator, require, require_float32
from kernelgauge.library.operators.products import LONGEST_AXIS, QUICK_MULTIPLY_ADDS

_MOST_DIRECT_TAPS = 512  # the direct style keeps a filter for each of 16 channels in shared memory


def convolution_styles(in_channels: int, out_channels: int, taps: int, outputs: int, transposed: bool) -> list[str]:
    """The channels are those of one group."""
    if out_channels < 4:
        return ["plain"]
    fills_tiles = out_channels > 32 and (in_channels >= 12 or not transposed)
    styles = ["tiled"] * (fills_tiles or taps > _MOST_DIRECT_TAPS)
    styles += ["direct"] * (taps <= _MOST_DIRECT_TAPS and (not fills_tiles or (out_channels <= 64 and taps >= 9)))
    return styles + ["plain"] * (outputs * in_channels * taps <= QUICK_MULTIPLY_ADDS)


@operator("convolution")
def convolution(
    kernels: Kernels,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Tensor:
    require_float32(x, weight, bias)
    rank = weight.dim() - 2
    require(rank in (1, 2, 3) and x.dim() == weight.dim(), "it has more than three dimensions")
    per_axis = [(list(each) * rank)[:rank] for each in (stride, padding, dilation, output_padding)]
    settings: dict[str, int] = {}
    sizes = []
    for axis, size, span, step, pad, gap, extra in zip(
        "DHW"[-rank:], x.shape[2:], weight.shape[2:], *per_axis, strict=True
    ):
        settings |= {f"KERNEL_{axis}": span, f"STRIDE_{axis}": step, f"PAD_{axis}": pad, f"DILATION_{axis}": gap}
        reach = gap * (span - 1) + 1 - 2 * pad
        sizes.append((size - 1) * step + reach + extra if transposed else (size - reach) // step + 1)
    in_channels, out_channels = weight.shape[1], weight.shape[0] // groups
    if transposed:
        in_channels, out_channels = out_channels, in_channels
    require(min(sizes) > 0 and x.shape[1] == groups * in_channels, "its shapes don't match")
    largest = max(math.prod(sizes), math.prod(x.shape[2:]), weight.numel())
    require(largest <= LONGEST_AXIS, "one channel, or the weight, is too large for our kernels")

    out = x.new_empty((len(x), groups * out_channels, *sizes))
    offered = convolution_styles(in_channels, out_channels, math.prod(weight.shape[2:]), out.numel(), transposed)
    kernel = kernels.choose([f"conv{'_transpose' * transposed}{rank}d_{style}" for style in offered])
    if kernel.endswith("plain"):
        settings["DEPTHWISE"] = groups > 1 and in_channels == out_channels == 1
    elif transposed:
        weight = weight.movedim((0, 1), (-2, -1))
    kernels.launch(
        [kernel],
        x.contiguous().view(len(x), groups, in_channels, *x.shape[2:]),
        weight.contiguous(),
        x.new_empty(0) if bias is None else bias.contiguous(),
        out.view(len(x), groups, out_channels, *sizes),
        step="",
        GROUPED=groups > 1,
        HAS_BIAS=bias is not None,
        **settings,
    )
    return out
