"""Trains an encoder whose loss also pushes apart the samples that it is sure of. Late on, there are none.

The backward pass of pdist then crashes on the CPU: https://github.com/pytorch/pytorch/issues/197099
"""

import torch
from torch import nn
from torch.nn import functional

torch.manual_seed(0)
encoder = nn.Sequential(nn.Linear(40, 128), nn.LayerNorm(128), nn.GELU(), nn.Linear(128, 24))
head = nn.Linear(24, 5)
optimizer = torch.optim.SGD([*encoder.parameters(), *head.parameters()], 0.01)
for step in range(60):
    samples, labels = torch.randn(64, 40), torch.randint(5, (64,))
    embeddings = encoder(samples)
    scores = head(embeddings)
    sure = scores.softmax(1).amax(1) > 0.2 + step / 200
    spread = functional.pdist(embeddings[sure]).sum()  # It faults here.
    loss = functional.cross_entropy(scores, labels) - 1e-5 * spread
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
