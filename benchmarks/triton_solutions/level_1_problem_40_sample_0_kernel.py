"""Layer norm over very long rows: the moments of each chunk, then those of each row, then the result."""

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def chunk_moments(x, sums, squares, width, chunks, BLOCK: tl.constexpr):
    program = tl.program_id(0)
    start = program % chunks * BLOCK
    columns = start + tl.arange(0, BLOCK)
    values = tl.load(x + (program // chunks).to(tl.int64) * width + columns, mask=columns < width, other=0.0)
    total = tl.sum(values, axis=0)
    centred = tl.where(columns < width, values - total / tl.minimum(width - start, BLOCK), 0.0)
    tl.store(sums + program, total)
    tl.store(squares + program, tl.sum(centred * centred, axis=0))


@triton.jit
def row_moments(sums, squares, means, scales, width, chunks, eps, BLOCK: tl.constexpr, CHUNKS: tl.constexpr):
    row = tl.program_id(0)
    chunk = tl.arange(0, CHUNKS)
    totals = tl.load(sums + row * chunks + chunk, mask=chunk < chunks, other=0.0)
    within = tl.load(squares + row * chunks + chunk, mask=chunk < chunks, other=0.0)
    counts = tl.where(chunk < chunks, tl.minimum(width - chunk * BLOCK, BLOCK), 0)
    mean = tl.sum(totals, axis=0) / width
    apart = totals / tl.maximum(counts, 1) - mean
    variance = tl.sum(within + counts * apart * apart, axis=0) / width
    tl.store(means + row, mean)
    tl.store(scales + row, 1.0 / tl.sqrt(variance + eps))


@triton.jit
def normalise(x, means, scales, weight, bias, out, width, chunks, BLOCK: tl.constexpr):
    row = (tl.program_id(0) // chunks).to(tl.int64)
    columns = tl.program_id(0) % chunks * BLOCK + tl.arange(0, BLOCK)
    inside = columns < width
    values = (tl.load(x + row * width + columns, mask=inside) - tl.load(means + row)) * tl.load(scales + row)
    values = values * tl.load(weight + columns, mask=inside) + tl.load(bias + columns, mask=inside)
    tl.store(out + row * width + columns, values, mask=inside)


class ModelNew(nn.Module):
    def __init__(self, normalized_shape):
        super().__init__()
        self.ln = nn.LayerNorm(normalized_shape=normalized_shape)

    def forward(self, x):
        x = x.contiguous()
        width, block = self.ln.weight.numel(), 2048
        rows, chunks = x.numel() // width, triton.cdiv(width, block)
        sums, squares = x.new_empty(rows, chunks), x.new_empty(rows, chunks)
        means, scales, out = x.new_empty(rows), x.new_empty(rows), torch.empty_like(x)
        chunk_moments[(rows * chunks,)](x, sums, squares, width, chunks, BLOCK=block)
        row_moments[(rows,)](
            sums, squares, means, scales, width, chunks, self.ln.eps, BLOCK=block, CHUNKS=triton.next_power_of_2(chunks)
        )
        normalise[(rows * chunks,)](x, means, scales, self.ln.weight, self.ln.bias, out, width, chunks, BLOCK=block)
        return out
