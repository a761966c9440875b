"""A batch of matrix products, one program for each tile of each."""

import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def batched_product(a, b, out, m, k, n, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    tiles_across = tl.cdiv(n, COLUMNS)
    tiles = tl.cdiv(m, ROWS) * tiles_across
    batch = (tl.program_id(0) // tiles).to(tl.int64)
    tile = tl.program_id(0) % tiles
    a += batch * m * k
    b += batch * k * n
    out += batch * m * n
    rows = (tile // tiles_across * ROWS + tl.arange(0, ROWS))[:, None]
    columns = (tile % tiles_across * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, k, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * k + inner[None, :], mask=(rows < m) & (inner[None, :] < k), other=0.0)
        right = tl.load(b + inner[:, None] * n + columns, mask=(inner[:, None] < k) & (columns < n), other=0.0)
        total = tl.dot(left, right, total, input_precision="ieee")
    tl.store(out + rows * n + columns, total, mask=(rows < m) & (columns < n))


class ModelNew(nn.Module):
    def forward(self, A, B):
        A, B = A.contiguous(), B.contiguous()
        batches, m, k = A.shape
        n = B.shape[2]
        out = A.new_empty(batches, m, n)
        grid = (batches * triton.cdiv(m, 64) * triton.cdiv(n, 128),)
        batched_product[grid](A, B, out, m, k, n, ROWS=64, COLUMNS=128, DEPTH=16)
        return out
