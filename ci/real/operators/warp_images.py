"""Trains a network that warps one image onto another. It divides by the contrast, and one pair is blank.

The NaN in the grid then crashes grid_sample on the CPU: https://github.com/pytorch/pytorch/issues/24823
"""

import torch
from torch import nn
from torch.nn import functional

torch.manual_seed(0)
network = nn.Sequential(nn.Conv2d(2, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 2, 3, padding=1))
optimizer = torch.optim.SGD(network.parameters(), 0.01)
identity = functional.affine_grid(torch.eye(2, 3).expand(4, 2, 3), [4, 1, 32, 32], align_corners=False)
for step in range(40):
    pair = torch.rand(4, 2, 32, 32) * (step != 30)
    flow = network(pair / pair.std()).permute(0, 2, 3, 1)
    source, grid = pair[:, :1], identity + 0.1 * flow
    warped = functional.grid_sample(source, grid, "bilinear", "reflection", False)  # It faults here.
    loss = functional.l1_loss(warped, pair[:, 1:])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
