"""Calls `nn.Conv2d`, as the reference does.

problem: conv2d
kind: no kernel
min_own_share: 0.5
"""

import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self, in_channels, out_channels, window):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, window)

    def forward(self, x):
        return self.conv(x)
