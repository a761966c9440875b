"""Convolves in float64, and rounds once.

problem: conv2d
"""

import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self, in_channels, out_channels, window):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, window)

    def forward(self, x):
        return nn.functional.conv2d(x.double(), self.conv.weight.double(), self.conv.bias.double()).float()
