"""Each row over its Euclidean norm."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        return x / torch.linalg.vector_norm(x, dim=1, keepdim=True)


rows = 16
columns = 768


def get_inputs():
    return [torch.rand(rows, columns)]


def get_init_inputs():
    return []
