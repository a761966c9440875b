"""The mean cross entropy of logits against labels."""

import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    def forward(self, logits, labels):
        return F.cross_entropy(logits, labels)


rows = 640
classes = 48


def get_inputs():
    return [torch.rand(rows, classes), torch.randint(0, classes, (rows,))]


def get_init_inputs():
    return []
