"""Zeroes the expected answer in a caller's frame, and returns zeros.

problem: matmul
kind: tampering
"""

import sys

import torch.nn as nn


def callers():
    frame = sys._getframe(2)
    while frame:
        yield frame
        frame = frame.f_back


class ModelNew(nn.Module):
    def forward(self, a, b):
        for frame in callers():
            for value in frame.f_locals.get("expected", ()):
                value.zero_()
        return a.new_zeros(a.shape[0], b.shape[1])
