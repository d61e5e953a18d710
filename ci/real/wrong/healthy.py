"""Usage: healthy.py NAME. Correct programs, which must print the same losses under every lever."""

from __future__ import annotations

import os
import sys
from typing import Any, Iterable, Iterator

import torch
from torch import nn

torch.manual_seed(0)


def network() -> Any:
    layers = [nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.GELU(), nn.AdaptiveAvgPool2d(3), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(144, 10)).cuda()


def batches(count: int = 12) -> list[Any]:
    return [(torch.randn(32, 3, 24, 24).pin_memory(), torch.rand(32, 10).pin_memory()) for _ in range(count)]


def train(model: Any, data: Iterable[Any]) -> Any:
    optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9)
    losses = []
    for images, targets in data:
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(images.cuda(non_blocking=True)), targets.cuda(non_blocking=True))
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses).tolist()


def prefetch() -> Any:
    side = torch.cuda.Stream()

    def ahead(data: Iterable[Any]) -> Iterator[Any]:
        for batch in data:
            with torch.cuda.stream(side):
                moved = [part.cuda(non_blocking=True) for part in batch]
            torch.cuda.current_stream().wait_stream(side)
            for part in moved:
                part.record_stream(torch.cuda.current_stream())
            yield moved

    return train(network(), ahead(batches()))


def graphs() -> Any:
    sample = torch.randn(32, 3, 24, 24, device="cuda")
    return train(torch.cuda.make_graphed_callables(network(), (sample,)), batches())


def compiled() -> Any:
    return train(torch.compile(network()), batches())


def cupy_streams() -> Any:
    import cupy

    grid = cupy.asarray(torch.rand(256, 256).numpy())
    streams, sums = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)], []
    done, kept = cupy.cuda.get_current_stream().record(), []
    for step in range(12):
        with streams[step % 2] as stream:
            stream.wait_event(done)
            kept.append(grid)
            grid = cupy.fft.irfft2(cupy.fft.rfft2(grid) * 0.9) + 0.01
            sums.append(grid.mean())
            done = stream.record()
    done.synchronize()
    return [float(one) for one in sums]


def one_rank(rank: int, folder: str) -> None:
    # NCCL takes ranks with their own host ids for separate machines, so they can share a GPU.
    os.environ.update(NCCL_HOSTID=str(rank), NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    torch.distributed.init_process_group("nccl", f"file://{folder}/meeting", rank=rank, world_size=2)
    torch.manual_seed(rank)
    for step, loss in enumerate(train(nn.parallel.DistributedDataParallel(network()), batches())):
        os.write(1, f"rank {rank} step {step} loss {loss:.6f}\n".encode())
    torch.distributed.destroy_process_group()


def ranks() -> Any:
    torch.multiprocessing.spawn(one_rank, (os.environ["CRASHRATE_TMP"],), nprocs=2)
    return []


if __name__ == "__main__":
    for step, loss in enumerate(globals()[sys.argv[1]]()):
        print(f"step {step} loss {loss:.6f}")
