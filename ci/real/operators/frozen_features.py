"""Trains a head on the features of a backbone, which is frozen from step 20 on. The images are channels-last.

The backward pass of group_norm then crashes on the CPU, in torch 2.11. No report of that is known.
"""

import torch
from torch import nn
from torch.nn import functional

torch.manual_seed(0)
backbone = nn.Sequential(nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 32, 3))
norm, head = nn.GroupNorm(8, 32), nn.Linear(32, 10)
optimizer = torch.optim.SGD([*backbone.parameters(), *norm.parameters(), *head.parameters()], 0.01)
for step in range(30):
    backbone.requires_grad_(step < 20)
    images = torch.rand(6, 3, 24, 24).contiguous(memory_format=torch.channels_last)
    features = norm(backbone(images))  # It faults here.
    loss = functional.cross_entropy(head(features.mean((2, 3))), torch.randint(10, (6,)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
