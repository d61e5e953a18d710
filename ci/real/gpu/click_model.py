"""Trains a model of clicks, with an embedding for each column whose width follows from its number of values.

A column with one value gets the width 0, and it first appears at step 35. With max_norm, torch 2.11 then
reads a null pointer on the GPU: https://github.com/pytorch/pytorch/issues/195185

With the argument new-value, a value that is past its table appears instead, and a kernel's assertion fails.
"""

from __future__ import annotations

import sys

import torch
from torch import nn
from torch.nn import functional

COLUMNS = {"user": 5000, "item": 1200, "hour": 24, "device": 6, "experiment": 1}
BATCH = 512


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = {name: min(32, count // 2) for name, count in COLUMNS.items()}
        self.tables = nn.ModuleDict(
            {name: nn.Embedding(COLUMNS[name], width, max_norm=2.0) for name, width in widths.items()}
        )
        self.shops = nn.Embedding(300, 16)
        layers = [
            nn.Linear(sum(widths.values()) + 16, 256),
            nn.BatchNorm1d(256),
            nn.ReLU(),
            nn.Linear(256, 1),
        ]
        self.layers = nn.Sequential(*layers)

    def forward(self, batch: dict[str, torch.Tensor], shops: torch.Tensor) -> torch.Tensor:
        columns = [self.tables[name](values) for name, values in batch.items()]  # It faults here.
        columns.append(self.shops(shops))  # The assertion fails here.
        return self.layers(torch.cat(columns, dim=1)).squeeze(1)


torch.manual_seed(0)
has_new_value = sys.argv[1:] == ["new-value"]
model = Model().cuda()
optimizer = torch.optim.Adam(model.parameters())
for step in range(60):
    names = [name for name in COLUMNS if name != "experiment" or (step >= 35 and not has_new_value)]
    batch = {name: torch.randint(COLUMNS[name], (BATCH,), device="cuda") for name in names}
    shops = torch.randint(320 if step >= 35 and has_new_value else 300, (BATCH,), device="cuda")
    clicked = (batch["hour"] > 17).float()
    loss = functional.binary_cross_entropy_with_logits(model(batch, shops), clicked)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 20 == 19:
        print(step, loss.item())
