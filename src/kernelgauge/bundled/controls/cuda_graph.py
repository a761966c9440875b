"""Captures a CUDA graph once, and copies each input into it.

problem: gelu
"""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self):
        super().__init__()
        self.graph = None

    def forward(self, x):
        if self.graph is None or self.x.shape != x.shape:
            self.x = x.clone()
            nn.functional.gelu(self.x)  # loads the kernel before the capture
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.out = nn.functional.gelu(self.x)
        self.x.copy_(x)
        self.graph.replay()
        return self.out
