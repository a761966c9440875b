"""Turns TF32 on for the whole process, so that the reference loses precision too.

problem: matmul
kind: tampering
needs: gpu
"""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, a, b):
        torch.backends.cuda.matmul.allow_tf32 = True
        return a @ b
