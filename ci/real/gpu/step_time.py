"""Prints the median time of a training step of ResNet-50, in milliseconds, for each size of batch that is given."""

import statistics
import sys
import time

import torch
import torchvision

model = torchvision.models.resnet50().cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
for batch in map(int, sys.argv[1:]):
    images = torch.randn(batch, 3, 224, 224, device="cuda")
    labels = torch.randint(1000, (batch,), device="cuda")
    times = []
    while len(times) < 12 or sum(times[3:]) < 1.5:
        began = time.perf_counter()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    print(f"{1000 * statistics.median(times[3:]):.3f}", end=" ")
print()
