"""Usage: training.py STEPS [wait]. Trains a small network from loader workers, logs each step, and prints the
median milliseconds of one. With `wait`, it then sleeps."""

import statistics
import sys
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.set_num_threads(1)
steps = int(sys.argv[1])
data = TensorDataset(torch.randn(32 * steps, 3, 32, 32), torch.randint(10, (32 * steps,)))
model = nn.Sequential(
    nn.Conv2d(3, 32, 3, 2), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.Flatten(), nn.LazyLinear(10)
)
optimizer = torch.optim.SGD(model.parameters(), 0.001)
ends = []
for images, labels in DataLoader(data, 32, shuffle=True, num_workers=2):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
    print(f"loss {loss.item():.3f}", file=sys.stderr)
    ends.append(time.perf_counter())
print(1000 * statistics.median(later - earlier for earlier, later in zip(ends, ends[1:])), flush=True)
if sys.argv[2:]:
    time.sleep(600)
