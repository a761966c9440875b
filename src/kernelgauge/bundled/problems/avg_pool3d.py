"""Three-dimensional average pooling, with padding."""

import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    def forward(self, x):
        return F.avg_pool3d(x, 3, stride=2, padding=1)


batch = 2
channels = 4
depth = 8
height = 12
width = 16


def get_inputs():
    return [torch.rand(batch, channels, depth, height, width)]


def get_init_inputs():
    return []
