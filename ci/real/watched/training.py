"""Trains a small network from loader workers, and logs each step. For each line of its input it takes
ten steps, and prints the milliseconds of one."""

import itertools
import sys
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.set_num_threads(1)
data = TensorDataset(torch.randn(2048, 3, 32, 32), torch.randint(10, (2048,)))
loader = DataLoader(data, 32, shuffle=True, num_workers=2, persistent_workers=True)
batches = itertools.chain.from_iterable(itertools.repeat(loader))
model = nn.Sequential(
    nn.Conv2d(3, 32, 3, 2), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.Flatten(), nn.LazyLinear(10)
)
optimizer = torch.optim.SGD(model.parameters(), 0.001)
for _ in sys.stdin:
    began = time.perf_counter()
    for images, labels in itertools.islice(batches, 10):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        print(f"loss {loss.item():.3f}", file=sys.stderr)
    print(100 * (time.perf_counter() - began), flush=True)
