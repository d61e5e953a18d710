"""Asks for a channel shuffle with no groups, which should be an exception."""

import torch

print("shuffling with torch", torch.__version__, flush=True)
torch.native_channel_shuffle(torch.zeros(1, 4, 2, 2), 0)
