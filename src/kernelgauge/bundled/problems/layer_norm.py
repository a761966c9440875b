"""Layer normalisation over the last axis."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.norm = nn.LayerNorm(features)

    def forward(self, x):
        return self.norm(x)


rows = 16
features = 512


def get_inputs():
    return [torch.rand(rows, features)]


def get_init_inputs():
    return [features]
