"""The logarithm of the sum of exponentials, along the channels."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        return torch.logsumexp(x, dim=1)


batch = 4
channels = 24
length = 96


def get_inputs():
    return [torch.rand(batch, channels, length)]


def get_init_inputs():
    return []
