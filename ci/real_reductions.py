#!/usr/bin/env python3
"""Usage: ci/real_reductions.py [frozen_features] [pruned_heads] [spread_embeddings] [suite]

Times `reduce` on real crashes in torch 2.11, which python3 must have, with pytest. They need no GPU.
"""

from __future__ import annotations

import shutil
from pathlib import Path

from measuring import ROOT, crashrate, require, run_parts

SHARED = """import torch
BATCH = {"size": 8}
def loss_of(size):
    return torch.nn.functional.pdist(torch.rand(size, 4, requires_grad=True)).sum()
"""


def reduce(name: str, *arguments: object) -> None:
    finished = crashrate("reduce", "--yes", *arguments)
    answer = finished.json()
    require(answer["verdict"] == "reduced", finished.err)
    left = f"{answer['left']} of {answer['size']} {answer['unit']}"
    print(
        f"{name}: {finished.seconds:.0f} s, {answer['trials']} trials, {left}; {answer.get('shortcut')}",
        flush=True,
    )


def script(name: str) -> None:
    reduce(name, "--lines", shutil.copy(ROOT / "ci/real/operators" / name, "."), "-o", "left.py")


def frozen_features() -> None:
    script("frozen_features.py")


def pruned_heads() -> None:
    script("pruned_heads.py")


def spread_embeddings() -> None:
    script("spread_embeddings.py")


def suite() -> None:
    """One of 400 tests leaves the batch empty, and the backward pass of pdist crashes in another."""
    Path("shared.py").write_text(SHARED)
    for file in range(8):
        tests = [f"def test_{size}(): assert loss_of({size}) > 0" for size in range(2, 52)]
        if file == 2:
            tests[17] = "def test_empty(): BATCH['size'] = 0"
        if file == 6:
            tests[31] = "def test_backward(): loss_of(BATCH['size']).backward()"
        Path(f"test_{file}.py").write_text("\n".join(["from shared import BATCH, loss_of", *tests, ""]))
    reduce("a suite", "--tests", "--", "python3", "-m", "pytest", "-q")


if __name__ == "__main__":
    run_parts([frozen_features, pruned_heads, spread_embeddings, suite], usual=4)
