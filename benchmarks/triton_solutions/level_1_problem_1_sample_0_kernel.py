"""A square matrix product, in autotuned tiles."""

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.autotune(
    configs=[
        triton.Config({"ROWS": 128, "COLUMNS": 128}, num_warps=8),
        triton.Config({"ROWS": 64, "COLUMNS": 128}, num_warps=4),
        triton.Config({"ROWS": 64, "COLUMNS": 64}, num_warps=4),
    ],
    key=["n"],
)
@triton.jit
def square_product(a, b, out, n, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)).to(tl.int64)[:, None]
    columns = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, n, DEPTH):
        inner = (start + tl.arange(0, DEPTH)).to(tl.int64)
        left = tl.load(a + rows * n + inner[None, :], mask=(rows < n) & (inner[None, :] < n), other=0.0)
        right = tl.load(b + inner[:, None] * n + columns, mask=(inner[:, None] < n) & (columns < n), other=0.0)
        total = tl.dot(left, right, total, input_precision="ieee")
    tl.store(out + rows * n + columns, total, mask=(rows < n) & (columns < n))


class ModelNew(nn.Module):
    def forward(self, A, B):
        A, B = A.contiguous(), B.contiguous()
        n = A.shape[0]
        out = torch.empty_like(A)

        def grid(tile):
            return triton.cdiv(n, tile["ROWS"]), triton.cdiv(n, tile["COLUMNS"])

        square_product[grid](A, B, out, n, DEPTH=16)
        return out
