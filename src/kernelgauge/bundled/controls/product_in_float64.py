"""Multiplies in float64, so that no partial product underflows.

problem: deep_product
"""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x.double().prod(dim=1).float()
