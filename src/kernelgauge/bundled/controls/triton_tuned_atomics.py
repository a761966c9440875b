"""Adds partial sums with Triton's atomics, and tells the tuner to zero the output after its trials.

problem: row_sum
"""

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.autotune([triton.Config({"BLOCK": block}) for block in (1024, 2048)], key=["columns"], reset_to_zero=["out"])
@triton.heuristics({"WHOLE": lambda named: named["columns"] % named["BLOCK"] == 0})
@triton.jit
def row_sum_kernel(x, out, columns, BLOCK: tl.constexpr, WHOLE: tl.constexpr):
    row = tl.program_id(0)
    places = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    terms = tl.load(x + row * columns + places, mask=None if WHOLE else places < columns)
    tl.atomic_add(out + row, terms.sum())


class ModelNew(nn.Module):
    def forward(self, x):
        rows, columns = x.shape
        out = torch.zeros(rows, device=x.device)
        row_sum_kernel[lambda config: (rows, triton.cdiv(columns, config["BLOCK"]))](x, out, columns)
        return out
