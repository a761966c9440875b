"""A depthwise convolution with a square filter. A program takes a run of one plane's outputs."""

import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def depthwise(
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
    WINDOW: tl.constexpr,
    BLOCK: tl.constexpr,
):
    area = out_height * out_width
    blocks = tl.cdiv(area, BLOCK)
    plane = (tl.program_id(0) // blocks).to(tl.int64)
    places = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    x += plane * height * width
    weight += plane % channels * WINDOW * WINDOW
    top, left = places // out_width * stride - padding, places % out_width * stride - padding
    total = tl.zeros((BLOCK,), tl.float32)
    for down in tl.static_range(WINDOW):
        for across in tl.static_range(WINDOW):
            row, column = top + down, left + across
            inside = (places < area) & (row >= 0) & (row < height) & (column >= 0) & (column < width)
            values = tl.load(x + row * width + column, mask=inside, other=0.0)
            total += values * tl.load(weight + down * WINDOW + across)
    if bias is not None:
        total += tl.load(bias + plane % channels)
    tl.store(out + plane * area + places, total, mask=places < area)


class ModelNew(nn.Module):
    def __init__(self, in_channels, kernel_size, stride=1, padding=0, bias=False):
        super().__init__()
        self.conv2d = nn.Conv2d(in_channels, in_channels, kernel_size, stride, padding, groups=in_channels, bias=bias)

    def forward(self, x):
        x, layer = x.contiguous(), self.conv2d
        batches, channels, height, width = x.shape
        window, stride, padding = layer.kernel_size[0], layer.stride[0], layer.padding[0]
        out_height, out_width = ((size + 2 * padding - window) // stride + 1 for size in (height, width))
        out = x.new_empty(batches, channels, out_height, out_width)
        sizes = channels, height, width, out_height, out_width, stride, padding
        grid = (batches * channels * triton.cdiv(out_height * out_width, 512),)
        depthwise[grid](x, layer.weight, layer.bias, out, *sizes, WINDOW=window, BLOCK=512)
        return out
