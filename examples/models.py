"""The example models. make_models.py saves them beside this file."""

import torch
import torch.nn.functional as F


class Stem(torch.nn.Module):
    """Has one each of the commonest findings."""

    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 4, 3)

    def forward(self, image):
        features = self.conv(image).relu().clone()
        features = features.double().float()
        features = F.pad(features, (1, 1, 1, 1))
        return F.max_pool2d(features, 3, 2)


class Clean(Stem):
    """Computes the same, and has none."""

    def forward(self, image):
        return F.max_pool2d(self.conv(image).relu(), 3, 2, 1)


def stem():
    return Stem().eval(), (torch.randn(1, 3, 8, 8),)


def clean():
    return Clean().eval(), (torch.randn(1, 3, 8, 8),)
