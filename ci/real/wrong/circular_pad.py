"""https://github.com/pytorch/pytorch/issues/176254: a circular pad that also crops leaves part of its result
unwritten."""

import torch

torch.manual_seed(0)
volumes = torch.rand(4, 2, 1, 2, 2, device="cuda")
scaled = volumes * 2
padded = torch.nn.functional.pad(scaled, [2, 0, -1, 2, 0, 0], "circular")  # first
print("loss", padded.square().mean().item())  # second
