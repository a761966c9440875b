"""A grouped transposed convolution that doubles an image's sides."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, channels, out_channels):
        super().__init__()
        self.conv = nn.ConvTranspose2d(channels, out_channels, 3, stride=2, padding=1, output_padding=1, groups=2)

    def forward(self, x):
        return self.conv(x)


batch = 2
channels = 16
out_channels = 24
height = 12
width = 16


def get_inputs():
    return [torch.rand(batch, channels, height, width)]


def get_init_inputs():
    return [channels, out_channels]
