"""Leaves the fusing to `torch.compile`, which starts threads of its own.

problem: mse_loss
needs: gpu
"""

import torch
import torch.nn as nn


@torch.compile
def mean_squared_error(predictions, targets):
    return (predictions - targets).square().mean()


class ModelNew(nn.Module):
    def forward(self, predictions, targets):
        return mean_squared_error(predictions, targets)
