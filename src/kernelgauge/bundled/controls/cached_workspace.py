"""Keeps a workspace for the errors between calls.

problem: mse_loss
"""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self):
        super().__init__()
        self.errors = None

    def forward(self, predictions, targets):
        if self.errors is None or self.errors.shape != predictions.shape:
            self.errors = torch.empty_like(predictions)
        torch.sub(predictions, targets, out=self.errors)
        return self.errors.square_().mean()
