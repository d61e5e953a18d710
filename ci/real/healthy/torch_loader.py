"""Trains for a few steps from a DataLoader with two workers."""

import torch

data = torch.utils.data.TensorDataset(torch.randn(256, 32), torch.randn(256, 1))
model = torch.nn.Sequential(torch.nn.Linear(32, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1))
optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
seen = 0
for inputs, targets in torch.utils.data.DataLoader(data, batch_size=32, num_workers=2):
    optimiser.zero_grad()
    (model(inputs) - targets).square().mean().backward()
    optimiser.step()
    seen += len(inputs)
assert seen == 256
