"""The backward pass of a 1x1 convolution with deterministic cuDNN, as the report has it."""

import argparse

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--kernel", type=int, default=1)
parser.add_argument("--device", default="cuda")
options = parser.parse_args()

torch.manual_seed(options.seed)
torch.backends.cudnn.deterministic = True
image = torch.randn(1, 10, 220, 220, device=options.device)
weight = torch.randn(10, 10, options.kernel, options.kernel, device=options.device, requires_grad=True)
torch.nn.functional.conv2d(image, weight, padding="same").abs().sum().backward()
print("gradient norm", weight.grad.norm().item())
