"""A depthwise convolution whose filter is one column. A program takes a run of one plane's outputs."""

import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def depthwise_column(
    x,
    weight,
    bias,
    out,
    channels,
    height,
    width,
    out_height,
    out_width,
    stride,
    padding,
    dilation,
    TAPS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    area = out_height * out_width
    blocks = tl.cdiv(area, BLOCK)
    plane = (tl.program_id(0) // blocks).to(tl.int64)
    places = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    x += plane * height * width
    top, column = places // out_width * stride - padding, places % out_width * stride - padding
    in_columns = (places < area) & (column >= 0) & (column < width)
    total = tl.zeros((BLOCK,), tl.float32)
    for tap in tl.static_range(TAPS):
        row = top + tap * dilation
        values = tl.load(x + row * width + column, mask=in_columns & (row >= 0) & (row < height), other=0.0)
        total += values * tl.load(weight + plane % channels * TAPS + tap)
    if bias is not None:
        total += tl.load(bias + plane % channels)
    tl.store(out + plane * area + places, total, mask=places < area)


class ModelNew(nn.Module):
    def __init__(self, in_channels, kernel_size, stride=1, padding=0, dilation=1, bias=False):
        super().__init__()
        self.conv2d = nn.Conv2d(
            in_channels, in_channels, (kernel_size, 1), stride, padding, dilation, in_channels, bias
        )

    def forward(self, x):
        x, layer = x.contiguous(), self.conv2d
        batches, channels, height, width = x.shape
        taps, stride, padding, dilation = layer.kernel_size[0], layer.stride[0], layer.padding[0], layer.dilation[0]
        out_height = (height + 2 * padding - dilation * (taps - 1) - 1) // stride + 1
        out_width = (width + 2 * padding - 1) // stride + 1
        out = x.new_empty(batches, channels, out_height, out_width)
        sizes = channels, height, width, out_height, out_width, stride, padding, dilation
        grid = (batches * channels * triton.cdiv(out_height * out_width, 1024),)
        depthwise_column[grid](x, layer.weight, layer.bias, out, *sizes, TAPS=taps, BLOCK=1024)
        return out
