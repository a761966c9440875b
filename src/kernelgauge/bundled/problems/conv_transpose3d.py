"""A transposed convolution in three dimensions, with a stride."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, channels, out_channels):
        super().__init__()
        self.conv = nn.ConvTranspose3d(channels, out_channels, 3, stride=2, padding=1)

    def forward(self, x):
        return self.conv(x)


batch = 2
channels = 8
out_channels = 12
depth = 4
height = 6
width = 8


def get_inputs():
    return [torch.rand(batch, channels, depth, height, width)]


def get_init_inputs():
    return [channels, out_channels]
