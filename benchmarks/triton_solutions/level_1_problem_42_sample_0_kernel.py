"""Max pooling in two dimensions. A program takes a run of one plane's outputs."""

import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def max_pool(
    x, out, height, width, out_height, out_width, stride, padding, dilation, WINDOW: tl.constexpr, BLOCK: tl.constexpr
):
    area = out_height * out_width
    blocks = tl.cdiv(area, BLOCK)
    plane = (tl.program_id(0) // blocks).to(tl.int64)
    places = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    x += plane * height * width
    top, left = places // out_width * stride - padding, places % out_width * stride - padding
    best = tl.full((BLOCK,), float("-inf"), tl.float32)
    for down in tl.static_range(WINDOW):
        row = top + down * dilation
        in_rows = (places < area) & (row >= 0) & (row < height)
        for across in tl.static_range(WINDOW):
            column = left + across * dilation
            inside = in_rows & (column >= 0) & (column < width)
            values = tl.load(x + row * width + column, mask=inside, other=float("-inf"))
            best = tl.maximum(best, values, propagate_nan=tl.PropagateNan.ALL)
    tl.store(out + plane * area + places, best, mask=places < area)


class ModelNew(nn.Module):
    def __init__(self, kernel_size, stride, padding, dilation):
        super().__init__()
        self.window, self.stride, self.padding, self.dilation = kernel_size, stride, padding, dilation

    def forward(self, x):
        x = x.contiguous()
        batches, channels, height, width = x.shape
        lost = self.dilation * (self.window - 1) + 1 - 2 * self.padding
        out_height, out_width = (height - lost) // self.stride + 1, (width - lost) // self.stride + 1
        out = x.new_empty(batches, channels, out_height, out_width)
        sizes = height, width, out_height, out_width, self.stride, self.padding, self.dilation
        grid = (batches * channels * triton.cdiv(out_height * out_width, 512),)
        max_pool[grid](x, out, *sizes, WINDOW=self.window, BLOCK=512)
        return out
