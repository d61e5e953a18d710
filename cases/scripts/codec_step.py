"""A training step of CompressAI's scale-space flow model, which the report trains."""

import argparse

import torch
from compressai.models.video import ScaleSpaceFlow

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--split", choices=["chunk", "slice"], default="chunk")
parser.add_argument("--device", default="cuda")
parser.add_argument("--batch", type=int, default=16)
options = parser.parse_args()

torch.manual_seed(options.seed)
model = ScaleSpaceFlow().to(options.device)


def predict_by_slices(reference: torch.Tensor, motion: torch.Tensor) -> torch.Tensor:
    volume = model.gaussian_volume(reference, model.sigma0, model.num_levels)
    return model.warp_volume(volume, motion[:, :2], motion[:, 2:])


if options.split == "slice":
    model.forward_prediction = predict_by_slices

frames = [torch.rand(options.batch, 3, 256, 256, device=options.device) for _ in range(3)]
result = model(frames)
loss = (torch.stack(result["x_hat"]) - torch.stack(frames)).square().mean()
for likelihoods in result["likelihoods"]:
    loss = loss - sum(part.log().mean() for stream in likelihoods.values() for part in stream.values())
loss.backward()
print("loss", loss.item())
