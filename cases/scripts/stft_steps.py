"""torch.stft over batches of changing size. The report gives no shapes, so these are inferred."""

import argparse
import random

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--iterations", type=int, default=400)
parser.add_argument("--device", default="cuda")
options = parser.parse_args()

random.seed(options.seed)
window = torch.hann_window(400, device=options.device)
for _ in range(options.iterations):
    sequences = random.randint(1, 200)
    audio = torch.randn(sequences, random.randint(1_200_000, 2_400_000) // sequences, device=options.device)
    torch.stft(audio, 512, 160, 400, window, center=False, return_complex=True)
if options.device == "cuda":
    torch.cuda.synchronize()
