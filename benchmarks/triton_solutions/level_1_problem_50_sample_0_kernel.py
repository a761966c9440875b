"""A convolution as a matrix product, whose patches are gathered as they are needed."""

import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def convolve(
    x,
    weight,
    bias,
    out,
    channels,
    height,
    width,
    filters,
    out_height,
    out_width,
    stride,
    padding,
    WINDOW: tl.constexpr,
    FILTERS: tl.constexpr,
    PLACES: tl.constexpr,
    DEPTH: tl.constexpr,
):
    area, taps = out_height * out_width, channels * WINDOW * WINDOW
    blocks = tl.cdiv(area, PLACES)
    image = (tl.program_id(0) // blocks).to(tl.int64)
    places = (tl.program_id(0) % blocks * PLACES + tl.arange(0, PLACES))[None, :]
    chosen = (tl.program_id(1) * FILTERS + tl.arange(0, FILTERS))[:, None]
    x += image * channels * height * width
    top, left = places // out_width * stride - padding, places % out_width * stride - padding
    total = tl.zeros((FILTERS, PLACES), tl.float32)
    for start in range(0, taps, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        tap = inner[:, None]
        row, column = top + tap // WINDOW % WINDOW, left + tap % WINDOW
        inside = (tap < taps) & (places < area) & (row >= 0) & (row < height) & (column >= 0) & (column < width)
        patches = tl.load(x + (tap // (WINDOW * WINDOW) * height + row) * width + column, mask=inside, other=0.0)
        in_filters = (chosen < filters) & (inner[None, :] < taps)
        weights = tl.load(weight + chosen * taps + inner[None, :], mask=in_filters, other=0.0)
        total = tl.dot(weights, patches, total, input_precision="ieee")
    total += tl.load(bias + chosen, mask=chosen < filters, other=0.0)
    tl.store(out + (image * filters + chosen) * area + places, total, mask=(chosen < filters) & (places < area))


class ModelNew(nn.Module):
    def __init__(self, num_classes=1000):
        super().__init__()
        self.conv1 = nn.Conv2d(in_channels=3, out_channels=96, kernel_size=11, stride=4, padding=2)

    def forward(self, x):
        x, layer = x.contiguous(), self.conv1
        batches, channels, height, width = x.shape
        filters, window, stride, padding = layer.out_channels, layer.kernel_size[0], layer.stride[0], layer.padding[0]
        out_height, out_width = ((size + 2 * padding - window) // stride + 1 for size in (height, width))
        out = x.new_empty(batches, filters, out_height, out_width)
        sizes = channels, height, width, filters, out_height, out_width, stride, padding
        grid = batches * triton.cdiv(out_height * out_width, 128), triton.cdiv(filters, 32)
        convolve[grid](x, layer.weight, layer.bias, out, *sizes, WINDOW=window, FILTERS=32, PLACES=128, DEPTH=16)
        return out
