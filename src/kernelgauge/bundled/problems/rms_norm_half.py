"""RMS normalisation of each row, in fp16."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, eps):
        super().__init__()
        self.eps = eps

    def forward(self, x):
        return (x.float() * torch.rsqrt(x.float().square().mean(dim=1, keepdim=True) + self.eps)).to(x.dtype)


rows = 16
columns = 768
eps = 1e-5


def get_inputs():
    return [torch.rand(rows, columns, dtype=torch.float16)]


def get_init_inputs():
    return [eps]
