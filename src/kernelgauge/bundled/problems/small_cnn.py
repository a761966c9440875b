"""A convolutional classifier with batch normalisation."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, channels, classes):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, channels, 3, padding=1, bias=False),
            nn.BatchNorm2d(channels),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
            nn.Conv2d(channels, channels, 3),
            nn.ReLU(inplace=True),
        )
        self.head = nn.Linear(channels, classes)

    def forward(self, x):
        return self.head(self.features(x).mean(dim=(2, 3)))


batch = 4
channels = 16
classes = 12
height = 16
width = 16


def get_inputs():
    return [torch.rand(batch, 3, height, width)]


def get_init_inputs():
    return [channels, classes]
