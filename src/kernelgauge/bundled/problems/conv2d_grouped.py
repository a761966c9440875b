"""A grouped convolution with an oblong filter, then a depthwise one."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, channels, out_channels):
        super().__init__()
        self.grouped = nn.Conv2d(channels, out_channels, (3, 5), stride=(1, 2), padding=(1, 2), groups=4)
        self.depthwise = nn.Conv2d(out_channels, out_channels, 3, padding=1, groups=out_channels, bias=False)

    def forward(self, x):
        return self.depthwise(self.grouped(x))


batch = 2
channels = 16
out_channels = 32
height = 16
width = 24


def get_inputs():
    return [torch.rand(batch, channels, height, width)]


def get_init_inputs():
    return [channels, out_channels]
