"""A weighted histogram whose bins span many orders of magnitude."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, bins, weights):
        return torch.zeros(4096, dtype=weights.dtype, device=weights.device).index_add(0, bins, weights)


count = 32768


def get_inputs():
    bins = torch.randint(4096, (count,))
    return [bins, torch.rand(count) * torch.exp2(bins / -96)]


def get_init_inputs():
    return []
