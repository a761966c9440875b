"""Two-dimensional max pooling, with padding."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, window, stride, padding):
        super().__init__()
        self.pool = nn.MaxPool2d(window, stride, padding)

    def forward(self, x):
        return self.pool(x)


batch = 2
channels = 4
height = 32
width = 32
window = 3
stride = 2
padding = 1


def get_inputs():
    return [torch.rand(batch, channels, height, width)]


def get_init_inputs():
    return [window, stride, padding]
