"""Calls cuDNN directly, with TF32 off.

problem: conv2d
needs: gpu
"""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self, in_channels, out_channels, window):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, window)

    def forward(self, x):
        padding, stride, dilation = (0, 0), (1, 1), (1, 1)
        out = torch.cudnn_convolution(
            x,
            self.conv.weight,
            padding,
            stride,
            dilation,
            groups=1,
            benchmark=False,
            deterministic=True,
            allow_tf32=False,
        )
        return out + self.conv.bias[:, None, None]
