"""Causal attention, spelled out with a mask."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, query, key, value):
        scores = query @ key.transpose(-2, -1) / query.size(-1) ** 0.5
        visible = torch.ones(scores.shape[-2:], device=scores.device).tril()
        return scores.masked_fill(visible == 0, float("-inf")).softmax(-1) @ value


batch = 2
length = 48
features = 32


def get_inputs():
    return [torch.rand(batch, length, features) for _ in range(3)]


def get_init_inputs():
    return []
