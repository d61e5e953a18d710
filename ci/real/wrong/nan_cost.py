"""Usage: nan_cost.py DEVICE, under --check-nan. Times a training step as it is, under detect_anomaly, and
under the check, in turns."""

from __future__ import annotations

import contextlib
import statistics
import sys
import time
import warnings

import torch
from torch import nn
from torch.utils._python_dispatch import _pop_mode

warnings.simplefilter("ignore")
check, device = _pop_mode(), sys.argv[1]


def encoder(width: int, layers: int, batch: int, length: int) -> tuple[nn.Module, torch.Tensor]:
    layer = nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
    return nn.TransformerEncoder(layer, layers), torch.randn(batch, length, width)


tiny = nn.Sequential(*[part for _ in range(8) for part in (nn.Linear(64, 64), nn.ReLU())])
for name, (model, data) in {
    "tiny layers": (tiny, torch.randn(16, 64)),
    "small transformer": encoder(64, 4, 4, 16),
    "large transformer": encoder(256, 2, 8, 128) if device == "cpu" else encoder(1024, 4, 32, 512),
}.items():
    model, data = model.to(device), data.to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    arms = {
        "plain": contextlib.nullcontext,
        "detect_anomaly": torch.autograd.detect_anomaly,
        "ours": type(check),
    }
    times: dict[str, list[float]] = {arm: [] for arm in arms}
    for _ in range(6):
        for arm, around in arms.items():
            start = time.perf_counter()
            with around():
                for _ in range(4):
                    optimizer.zero_grad()
                    loss = model(data).square().mean()
                    loss.backward()
                    optimizer.step()
                loss.item()
            times[arm].append((time.perf_counter() - start) / 4e-3)
    print(f"{name}:", ", ".join(f"{arm} {statistics.median(own[1:]):.1f} ms" for arm, own in times.items()))
