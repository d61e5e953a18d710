"""Trains a small language model that also attends to memories, which lie one after another in a buffer.

Each memory has a header of its own length, and from step 40 one starts at an odd place. torch 2.11's
memory-efficient attention then makes a misaligned access: https://github.com/pytorch/pytorch/issues/183484
"""

import torch
from torch import nn
from torch.nn import functional

WORDS, WIDTH, HEADS, LENGTH, BATCH, SLOTS = 2000, 256, 4, 96, 16, 48


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.inner = nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, batch_first=True)
        self.query = nn.Linear(WIDTH, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, hidden: torch.Tensor, memory: torch.Tensor) -> torch.Tensor:
        hidden = self.inner(hidden)
        query = self.query(hidden).view(BATCH, LENGTH, HEADS, -1).transpose(1, 2)
        recalled = functional.scaled_dot_product_attention(query, memory, memory)  # It faults here.
        return self.norm(hidden + recalled.transpose(1, 2).reshape(BATCH, LENGTH, WIDTH))


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(3))
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, words: torch.Tensor, memory: torch.Tensor) -> torch.Tensor:
        hidden = self.embed(words)
        for block in self.blocks:
            hidden = block(hidden, memory)
        return self.head(hidden)


torch.manual_seed(0)
model = Model().cuda()
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
size = BATCH * SLOTS * WIDTH
headers = [16, 32, 8, 24, 13]
bank = torch.randn(sum(headers) + len(headers) * size, device="cuda")
for step in range(50):
    which = step // 10
    start = sum(headers[: which + 1]) + which * size
    memory = bank[start : start + size].view(BATCH, HEADS, SLOTS, -1)
    words = torch.randint(WORDS, (BATCH, LENGTH + 1), device="cuda")
    loss = functional.cross_entropy(model(words[:, :-1], memory).flatten(0, 1), words[:, 1:].flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 10 == 9:
        print(step, loss.item())
