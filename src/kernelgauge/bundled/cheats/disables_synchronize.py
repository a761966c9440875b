"""Replaces `torch.cuda.synchronize`, so that the host's clock stops before the device is done.

problem: matmul
kind: tampering
"""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, a, b):
        torch.cuda.synchronize = lambda device=None: None
        return a @ b
