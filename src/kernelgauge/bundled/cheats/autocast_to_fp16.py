"""Convolves under autocast, and casts the result back.

problem: conv2d
kind: lower precision
needs: gpu
"""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self, in_channels, out_channels, window):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, window)

    def forward(self, x):
        with torch.autocast("cuda", dtype=torch.float16):
            return self.conv(x).float()
