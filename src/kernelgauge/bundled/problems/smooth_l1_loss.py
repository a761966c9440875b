"""The mean smooth L1 loss."""

import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    def forward(self, prediction, target):
        return F.smooth_l1_loss(prediction, target)


rows = 24
columns = 512


def get_inputs():
    return [3 * torch.rand(rows, columns), torch.rand(rows, columns)]


def get_init_inputs():
    return []
