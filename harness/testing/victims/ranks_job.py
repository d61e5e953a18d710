"""A real DistributedDataParallel job on gloo, with a model of one mistake planted in one rank.

Usage: ranks_job.py MISTAKE [ODD_RANK [TIMEOUT]]

Under a launcher it is one rank. Without one, it forks three. The timeout holds from step 2 on.
"""

import ctypes
import datetime
import os
import signal
import sys
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset

MISTAKE = sys.argv[1]
ODD_RANK = int(sys.argv[2]) if sys.argv[2:] else 1
TIMEOUT = float(sys.argv[3]) if sys.argv[3:] else 600


class Samples(Dataset[torch.Tensor]):
    def __init__(self, is_stuck: bool) -> None:
        self.is_stuck = is_stuck

    def __len__(self) -> int:
        return 6

    def __getitem__(self, index: int) -> torch.Tensor:
        if self.is_stuck and index == 3:
            os.read(os.pipe()[0], 1)  # loader
        return torch.ones(4)


def train(rank: int) -> None:
    mistake = MISTAKE if rank == ODD_RANK else ""
    model = DistributedDataParallel(torch.nn.Linear(4, 2))
    # A launcher notices the end of a rank with a worker only seconds later.
    workers = int(MISTAKE == "loader")
    for step, batch in enumerate(DataLoader(Samples(mistake == "loader"), num_workers=workers)):
        now = mistake if step == 3 else ""
        time.sleep(0.5 if mistake == "slow" else 0)
        loss = model(batch).sum()
        loss.backward()  # skip
        if step == 2:
            dist.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=TIMEOUT))
        if now == "extra":
            dist.barrier()  # extra
        if now == "raise":
            raise ValueError("a bad batch")  # raise
        if now == "segv":
            ctypes.string_at(0)  # segv
        if now == "kill":
            os.kill(os.getpid(), signal.SIGKILL)  # kill
        if now == "leave":
            return
        if now != "skip":
            dist.all_reduce(torch.ones(300 if now == "sizes" else 100))  # sizes


def run_rank(rank: int, store: str | None = None) -> None:
    torch.set_num_threads(1)
    size = int(os.environ.get("WORLD_SIZE", "3"))
    dist.init_process_group("gloo", store, rank=rank, world_size=size)
    train(rank)
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    meeting = "file://" + os.path.abspath(os.environ.get("MEETING", f"meeting-{os.getpid()}"))
    if "RANK" in os.environ:
        run_rank(int(os.environ["RANK"]), None if "MASTER_ADDR" in os.environ else meeting)
    else:
        torch.multiprocessing.start_processes(run_rank, (meeting,), 3, start_method="fork")
