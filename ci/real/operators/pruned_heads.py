"""Trains an attention layer, and prunes one of its heads every ten steps, until none is left.

Attention then divides by zero on the CPU: https://github.com/pytorch/pytorch/issues/141218
"""

import torch
from torch import nn
from torch.nn import functional

HEADS, WIDTH = 4, 16

torch.manual_seed(0)
embed = nn.Embedding(500, HEADS * WIDTH)
project = nn.Linear(HEADS * WIDTH, 3 * HEADS * WIDTH)
head = nn.Linear(WIDTH, 500)
optimizer = torch.optim.SGD([*embed.parameters(), *project.parameters(), *head.parameters()], 0.01)
for step in range(50):
    words = torch.randint(500, (8, 33))
    parts = project(embed(words[:, :-1])).view(8, 32, 3, HEADS, WIDTH).permute(2, 0, 3, 1, 4)
    query, key, value = parts[:, :, : HEADS - step // 10]
    mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)  # It faults here.
    loss = functional.cross_entropy(head(mixed.sum(1)).flatten(0, 1), words[:, 1:].flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
