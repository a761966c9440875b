"""The greatest and the least value along the channels, and where the least lies."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        least, place = x.min(dim=1)
        return x.amax(dim=1), least, place


batch = 4
channels = 24
length = 96


def get_inputs():
    return [torch.rand(batch, channels, length)]


def get_init_inputs():
    return []
