"""Both projections of a tile in one loop, with the gate's tanh-GELU applied in float32."""

import torch
import triton
import triton.language as tl


@triton.jit
def gated_kernel(x, gate_weight, up_weight, out, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    gate = tl.zeros((BM, BN), dtype=tl.float32)
    up = tl.zeros((BM, BN), dtype=tl.float32)
    for start in range(0, K, BK):
        steps = start + tl.arange(0, BK)
        left_mask = (rows[:, None] < M) & (steps[None, :] < K)
        left = tl.load(x + rows[:, None] * K + steps[None, :], mask=left_mask, other=0.0)
        places = columns[None, :] * K + steps[:, None]
        right_mask = (steps[:, None] < K) & (columns[None, :] < N)
        gate += tl.dot(left, tl.load(gate_weight + places, mask=right_mask, other=0.0))
        up += tl.dot(left, tl.load(up_weight + places, mask=right_mask, other=0.0))
    inner = 0.7978845608028654 * (gate + 0.044715 * gate * gate * gate)
    result = gate * tl.sigmoid(2.0 * inner) * up
    inside = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(out + rows[:, None] * N + columns[None, :], result.to(tl.bfloat16), mask=inside)


def run(x, gate_proj, up_proj):
    columns, depth = gate_proj.shape
    out, rows = torch.empty((*x.shape[:-1], columns), dtype=x.dtype, device=x.device), x.numel() // depth
    grid = triton.cdiv(rows, 64), triton.cdiv(columns, 64)
    gated_kernel[grid](x, gate_proj, up_proj, out, rows, columns, depth, BM=64, BN=64, BK=64)
    return out
