"""A perceptron with two hidden layers."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, features, hidden, classes):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(features, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.Tanh(), nn.Linear(hidden, classes)
        )

    def forward(self, x):
        return self.layers(x)


batch = 16
features = 96
hidden = 64
classes = 24


def get_inputs():
    return [torch.rand(batch, features)]


def get_init_inputs():
    return [features, hidden, classes]
