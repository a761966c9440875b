"""A program for each row walks it twice in blocks: once for its mean square in float32, and once to scale it."""

import torch
import triton
import triton.language as tl


@triton.jit
def rms_norm_kernel(x, weight, out, N, eps, BLOCK: tl.constexpr):
    first = tl.program_id(0) * N
    squares = tl.zeros((BLOCK,), dtype=tl.float32)
    for start in range(0, N, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = tl.load(x + first + columns, mask=columns < N, other=0.0).to(tl.float32)
        squares += values * values
    scale = tl.rsqrt(tl.sum(squares, axis=0) / N + eps)
    for start in range(0, N, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = tl.load(x + first + columns, mask=columns < N, other=0.0).to(tl.float32)
        gains = tl.load(weight + columns, mask=columns < N, other=0.0).to(tl.float32)
        tl.store(out + first + columns, (values * scale * gains).to(tl.bfloat16), mask=columns < N)


def run(hidden_states, weight):
    rows, columns = hidden_states.shape
    out = torch.empty_like(hidden_states)
    rms_norm_kernel[(rows,)](hidden_states, weight, out, columns, 1e-5, BLOCK=1024)
    return out
