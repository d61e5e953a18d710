"""Usage: stream_mistakes.py NAME [--fixed]. Ways to get streams and memory wrong. `deformable` is a real bug,
https://github.com/pytorch/vision/issues/9513, and the rest are models. No wrong value is used as an index."""

from __future__ import annotations

import sys
import time
from typing import Iterator

import torch

FIXED = "--fixed" in sys.argv
torch.manual_seed(0)
compute, upload = torch.cuda.current_stream(), torch.cuda.Stream()
frames = [torch.rand(2048).pin_memory() for _ in range(16)]
frames[0].cuda().square().mean().item()  # The first launch of a kernel waits for every stream.


def missing_wait() -> Iterator[torch.Tensor]:
    for frame in frames:
        with torch.cuda.stream(upload):
            samples = frame.cuda(non_blocking=True)  # missing_wait first
        samples.record_stream(compute)
        if FIXED:
            compute.wait_stream(upload)
        yield samples.square().mean()  # missing_wait second


def freed_early() -> Iterator[torch.Tensor]:
    for frame in frames:
        with torch.cuda.stream(upload):
            samples = frame.cuda(non_blocking=True)  # freed_early second
        compute.wait_stream(upload)
        if FIXED:
            samples.record_stream(compute)
        yield samples.square().mean()  # freed_early first


def refilled() -> Iterator[torch.Tensor]:
    staging = torch.empty(2048, pin_memory=True)
    for frame in frames:
        staging.copy_(frame)  # refilled second
        yield staging.cuda(non_blocking=True).square().mean()  # refilled first
        if FIXED:
            compute.synchronize()


def read_early() -> Iterator[torch.Tensor]:
    for frame in frames:
        power = frame.cuda().square().to("cpu", non_blocking=True)  # read_early first
        time.sleep(0.001)
        if FIXED:
            compute.synchronize()
        yield power.mean()  # read_early second


def deformable() -> Iterator[torch.Tensor]:
    from torchvision.ops import deform_conv2d

    kernel, shifts = torch.randn(4, 2, 3, 3).cuda(), torch.randn(1, 18, 32, 32).cuda()
    images = [frame.view(1, 2, 32, 32).cuda() for frame in frames]
    deform_conv2d(images[0], shifts, kernel, padding=1).square().mean().item()
    with torch.cuda.stream(compute if FIXED else upload):
        for image in images:
            features = deform_conv2d(image, shifts, kernel, padding=1)  # deformable first, deformable second
            yield features.square().mean()


def unused_rows() -> Iterator[torch.Tensor]:
    """As in https://github.com/pytorch/pytorch/issues/154557."""
    tokens = torch.randn(256, 64).bfloat16().cuda()
    experts = torch.randn(2, 64, 64).bfloat16().cuda().mT
    is_routed = (torch.arange(256) < 240).cuda()[:, None]
    mixed = torch._grouped_mm(tokens, experts, torch.tensor([128, 240]).int().cuda())  # unused_rows first
    kept = mixed.where(is_routed, 0) if FIXED else mixed * is_routed  # unused_rows second
    yield kept.float().square().mean()


losses = list(globals()[sys.argv[1]]())
torch.cuda.synchronize()
for step, loss in enumerate(losses):
    print(f"step {step} loss {loss:.5f}")
