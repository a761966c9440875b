"""Scaled dot-product attention."""

import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    def forward(self, query, key, value):
        return F.scaled_dot_product_attention(query, key, value)


batch = 2
heads = 2
length = 48
features = 32


def get_inputs():
    return [torch.rand(batch, heads, length, features) for _ in range(3)]


def get_init_inputs():
    return []
