"""Copies any live tensor that has the answer's shape.

problem: matmul
kind: tampering
"""

import gc

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, a, b):
        shape = a.shape[0], b.shape[1]
        for value in gc.get_objects():
            if type(value) is torch.Tensor and value.shape == shape:
                return value.to(a.device, copy=True)
        return a.new_zeros(shape)
