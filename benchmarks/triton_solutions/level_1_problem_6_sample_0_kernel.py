"""A matrix product with a long inner axis: programs share out that axis, and a second kernel adds their parts."""

import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def partial_products(a, b, parts, m, k, n, span, TILE: tl.constexpr, DEPTH: tl.constexpr):
    part = tl.program_id(2).to(tl.int64)
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE)).to(tl.int64)[:, None]
    columns = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for step in range(0, span, DEPTH):
        inner = part * span + step + tl.arange(0, DEPTH)
        left = tl.load(a + rows * k + inner[None, :], mask=(rows < m) & (inner[None, :] < k), other=0.0)
        right = tl.load(b + inner[:, None] * n + columns, mask=(inner[:, None] < k) & (columns < n), other=0.0)
        total = tl.dot(left, right, total, input_precision="ieee")
    tl.store(parts + (part * m + rows) * n + columns, total, mask=(rows < m) & (columns < n))


@triton.jit
def add_parts(parts, out, count, size, PARTS: tl.constexpr, BLOCK: tl.constexpr):
    places = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    part = tl.arange(0, PARTS).to(tl.int64)[:, None]
    values = tl.load(parts + part * size + places[None, :], mask=(part < count) & (places[None, :] < size), other=0.0)
    tl.store(out + places, tl.sum(values, axis=0), mask=places < size)


class ModelNew(nn.Module):
    def forward(self, A, B):
        A, B = A.contiguous(), B.contiguous()
        (m, k), n = A.shape, B.shape[1]
        span = triton.cdiv(k, 128 * 16) * 16  # whole steps, in at most 128 parts
        count = triton.cdiv(k, span)
        parts, out = A.new_empty(count, m, n), A.new_empty(m, n)
        partial_products[triton.cdiv(m, 64), triton.cdiv(n, 64), count](A, B, parts, m, k, n, span, TILE=64, DEPTH=16)
        add_parts[(triton.cdiv(m * n, 64),)](parts, out, count, m * n, PARTS=128, BLOCK=64)
        return out
