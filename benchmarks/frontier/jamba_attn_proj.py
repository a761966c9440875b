"""A tiled product in bf16, whose tiles are visited in groups of rows. The residual is added before the store."""

import torch
import triton
import triton.language as tl


@triton.jit
def project_kernel(x, weight, residual, out, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    tiles_m, tiles_n = tl.cdiv(M, BM), tl.cdiv(N, BN)
    first_m = tl.program_id(0) // (4 * tiles_n) * 4
    in_group = tl.program_id(0) % (4 * tiles_n)
    height = tl.minimum(tiles_m - first_m, 4)
    rows = (first_m + in_group % height) * BM + tl.arange(0, BM)
    columns = in_group // height * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), dtype=tl.float32)
    for start in range(0, K, BK):
        steps = start + tl.arange(0, BK)
        left_mask = (rows[:, None] < M) & (steps[None, :] < K)
        right_mask = (steps[:, None] < K) & (columns[None, :] < N)
        left = tl.load(x + rows[:, None] * K + steps[None, :], mask=left_mask, other=0.0)
        right = tl.load(weight + columns[None, :] * K + steps[:, None], mask=right_mask, other=0.0)
        total += tl.dot(left, right)
    places = rows[:, None] * N + columns[None, :]
    inside = (rows[:, None] < M) & (columns[None, :] < N)
    total += tl.load(residual + places, mask=inside, other=0.0).to(tl.float32)
    tl.store(out + places, total.to(tl.bfloat16), mask=inside)


def run(attn_output, residual, o_proj_weight):
    out, (columns, depth) = torch.empty_like(residual), o_proj_weight.shape
    rows = residual.numel() // columns
    grid = (triton.cdiv(rows, 64) * triton.cdiv(columns, 64),)
    project_kernel[grid](attn_output, o_proj_weight, residual, out, rows, columns, depth, BM=64, BN=64, BK=64)
    return out
