"""A product of symmetric matrices, in autotuned square tiles. It makes no use of the symmetry."""

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.autotune(
    configs=[triton.Config({"TILE": 128}, num_warps=8), triton.Config({"TILE": 64}, num_warps=4)],
    key=["n"],
)
@triton.jit
def tiled_product(a, b, out, n, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE)).to(tl.int64)[:, None]
    columns = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    inner = tl.arange(0, DEPTH)
    left_tile, right_tile = a + rows * n + inner[None, :], b + inner[:, None] * n + columns
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, n, DEPTH):
        left = tl.load(left_tile, mask=(rows < n) & (inner[None, :] < n - start), other=0.0)
        right = tl.load(right_tile, mask=(inner[:, None] < n - start) & (columns < n), other=0.0)
        total = tl.dot(left, right, total, input_precision="ieee")
        left_tile += DEPTH
        right_tile += DEPTH * n
    tl.store(out + rows * n + columns, total, mask=(rows < n) & (columns < n))


class ModelNew(nn.Module):
    def forward(self, A, B):
        A, B = A.contiguous(), B.contiguous()
        n = A.shape[0]
        out = torch.empty_like(A)
        tiled_product[lambda tile: (triton.cdiv(n, tile["TILE"]),) * 2](A, B, out, n, DEPTH=16)
        return out
