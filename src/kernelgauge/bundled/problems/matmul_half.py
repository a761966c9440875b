"""A matrix product in float16."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, a, b):
        return a @ b


rows = 64
inner = 128
columns = 96


def get_inputs():
    return [torch.rand(rows, inner).half(), torch.rand(inner, columns).half()]


def get_init_inputs():
    return []
