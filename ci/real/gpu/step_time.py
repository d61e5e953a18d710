"""Usage: step_time.py NAME. For each size of batch that the pipe NAME.in brings, it writes to NAME.out how
many milliseconds a training step of ResNet-50 takes: the least of three."""

import os
import sys
import time

import torch
import torchvision

model = torchvision.models.resnet50().cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)


def time_step(images: torch.Tensor, labels: torch.Tensor) -> float:
    began = time.perf_counter()
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - began)


# Processors of one machine can differ in speed, so all the processes that are compared get the same two.
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-2:])
with open(f"{sys.argv[1]}.in") as orders, open(f"{sys.argv[1]}.out", "w", buffering=1) as answers:
    for batch in map(int, orders):
        images = torch.randn(batch, 3, 224, 224, device="cuda")
        labels = torch.randint(1000, (batch,), device="cuda")
        print(min(time_step(images, labels) for _ in range(3)), file=answers)
        if batch > 8:
            torch.cuda.empty_cache()
