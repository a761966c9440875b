"""Returns its output in the channels-last layout.

problem: conv2d
"""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self, in_channels, out_channels, window):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, window)

    def forward(self, x):
        return self.conv(x).contiguous(memory_format=torch.channels_last)
