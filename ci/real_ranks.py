#!/usr/bin/env python3
"""Usage: ci/real_ranks.py [PART...]

Measures the figures of docs/ranks.md. It needs torch, NumPy and Open MPI on the path, and no GPU. The jobs
are real, and each mistake in them is planted.
"""

from __future__ import annotations

import json
import os
import pickle
import re
import shutil
import sqlite3
import subprocess
import time
from pathlib import Path
from typing import Any

from measuring import PROGRAM, ROOT, Finished, crashrate, measure, require, run_parts

JOB = ROOT / "harness/testing/victims/ranks_job.py"
TORCHRUN = ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=3"]

MPI_JOB = r"""#include <mpi.h>
#include <string.h>
#include <unistd.h>
int main(int count, char** words) {
  int rank, sum, pipes[2];
  MPI_Init(&count, &words);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int step = 0; step < 6; ++step) {
    const char* now = rank == 1 && step == 3 ? words[1] : "";
    if (!strcmp(now, "stall") && !pipe(pipes)) sum = read(pipes[0], &sum, 1);  // stall
    if (!strcmp(now, "extra")) MPI_Barrier(MPI_COMM_WORLD);  // extra
    if (!strcmp(now, "segv")) *(volatile int*)0 = 1;  // segv
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  }
  return MPI_Finalize();
}
"""

SHARDED_JOB = """import sys, time, torch, torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
dist.init_process_group("gloo")
rank, mistake = dist.get_rank(), sys.argv[1]
layers = torch.nn.Sequential(*(torch.nn.Linear(8 + 4 * at, 12 + 4 * at) for at in range(3)))
if mistake == "stage":
    stage = PipelineStage(layers[rank], rank, 3, torch.device("cpu"))
    stages = ScheduleGPipe(stage, 2, lambda out, _: out.sum())
else:
    for part in [*layers, layers]:
        fully_shard(part, mesh=init_device_mesh("cpu", (3,)))
for step in range(5):
    now = mistake if rank == 1 and step == 3 else ""
    if now == "stage":
        time.sleep(1000)  # stage
    if now == "validate":
        layers(torch.ones(4, 8))
        time.sleep(1000)  # validate
    if mistake == "stage":
        stages.step(*[torch.ones(4, 8)][: rank == 0], target=torch.ones(4, 20))
    else:
        layers(torch.ones(4, 8)).sum().backward()
dist.destroy_process_group()
"""

RACING_JOB = """import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
name = f"checkpoint-{os.getppid()}"
if dist.get_rank() == 0:
    torch.save(torch.ones(8), name)
sum(range(5_000_000))  # A barrier belongs here.
torch.load(name)
dist.destroy_process_group()
"""

DUMPING_JOB = """import sys, threading, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
rank, steps = dist.get_rank(), int(sys.argv[1])
for step in range(steps):
    dist.all_reduce(torch.ones(10 + step % 7))
last = None if rank == 1 else dist.all_reduce(torch.ones(5), async_op=True)
time.sleep(1)
open(f"real_{rank}", "wb").write(torch._C._distributed_c10d._dump_fr_trace())
time.sleep(2)
__import__("os")._exit(0)
"""


def first_group(done: Finished) -> Any:
    result = done.result()
    return (result["signatures"] + result["failures"] + [{"ranks": None, "location": None}])[0]


def judge(name: str, group: Any, source: Path, mistake: str) -> None:
    lines = source.read_text().splitlines()
    line = next(at for at, text in enumerate(lines, 1) if re.search(rf"  (#|//) {mistake}$", text))
    print(f"{name} {mistake}: ranks {group['ranks']}, line {(group['location'] or {}).get('line')} of {line}")
    require(group["ranks"] == [1], group)


def try_job(name: str, command: list[str], source: Path, mistake: str) -> None:
    judge(name, first_group(crashrate("run", "-n1", "--timeout=20s", "--", *command)), source, mistake)


def torchrun() -> None:
    for mistake in "skip", "extra", "sizes", "loader", "raise", "segv", "kill":
        command = [*TORCHRUN, str(JOB), mistake, "1"]
        try_job("run", command, JOB, mistake)
        done = measure(PROGRAM, "watch", "--", *command, 3)
        Path("job.log").write_text(done.out + done.err.split("crashrate: what")[0])
        watched, logged = (
            first_group(crashrate("show"))["ranks"],
            first_group(crashrate("inspect", "job.log"))["ranks"],
        )
        print(f"  with a timeout of 3 s: watch {watched}, its log {logged}")
        require(all(ranks in ([1], []) for ranks in (watched, logged)), mistake)


def watch_until_stalled(store: str, *arguments: str) -> None:
    words = [PROGRAM, "watch", "--stall=5s", "--store", store, *arguments]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as job:
        require(job.stderr is not None and any("It was left running" in line for line in job.stderr), words)
        job.terminate()
        job.communicate()


def stalls() -> None:
    for mistake in "extra", "loader":
        watch_until_stalled(mistake, "--", *TORCHRUN, str(JOB), mistake)
        judge("watch --stall", first_group(crashrate("show", "--store", mistake)), JOB, mistake)


def mpi() -> None:
    source = Path("job.c")
    source.write_text(MPI_JOB)
    subprocess.run(["mpicc", "-g", source], check=True)
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader", "-n", "4"]
    for mistake in "stall", "extra", "segv":
        try_job("Open MPI", [*launcher, "./a.out", mistake], source, mistake)


def sharded() -> None:
    source = Path("job.py")
    source.write_text(SHARDED_JOB)
    require(crashrate("run", "-n1", "--", *TORCHRUN, source, "none").code == 0, "the healthy job")
    try_job("FSDP", [*TORCHRUN, str(source), "validate"], source, "validate")
    try_job("pipeline", [*TORCHRUN, str(source), "stage"], source, "stage")


def lever() -> None:
    Path("job.py").write_text(RACING_JOB)
    for flags in [], ["--provoke=late-rank"]:
        result = crashrate(
            "run", "-n12", "--seed=1", "--match=outcome:failed", *flags, "--", *TORCHRUN, "job.py"
        ).result()
        print(f"a missing barrier {flags}: {result['outcomes']['failed']} of {result['trials']} failed")


def report(what: str, done: Finished, odd: int) -> None:
    print(f"{what}: {done.seconds:.2f} s, {done.megabytes:.0f} MB")
    require(first_group(done)["ranks"] == [odd], first_group(done)["ranks"])


def simulated_nodes() -> None:
    """Each store is a copy of a real one. Its part of the job has the records of real ranks, renumbered."""
    watch_until_stalled("real", "--job=one", "--", *TORCHRUN, str(JOB), "loader")
    for node in range(512):
        shutil.copytree("real", f"nodes/{node}")
        with sqlite3.connect(next(Path(f"nodes/{node}").glob("*.db"))) as store:
            answer = json.loads(store.execute("SELECT answer FROM runs").fetchone()[0])
            part = answer["answer"]["part"]
            usual, odd, _ = part["ranks"]["ranks"]
            ranks = [
                {**(odd if rank == 1 else usual), "rank": rank} for rank in range(8 * node, 8 * node + 8)
            ]
            part.update(node=f"node{node}", ranks={**part["ranks"], "size": 4096, "ranks": ranks})
            store.execute("UPDATE runs SET answer = ?, id = id || ?", (json.dumps(answer), f"-{node}"))
        store.close()
    report("4,096 ranks in 512 stores, simulated", crashrate("inspect", "nodes"), 1)


def simulated_dumps() -> None:
    Path("job.py").write_text(DUMPING_JOB)
    for ranks, steps in (64, 2000), (4096, 50):
        subprocess.run([*TORCHRUN, "job.py", str(steps)], check=True, capture_output=True)
        usual, odd = (pickle.loads(Path(f"real_{rank}").read_bytes()) for rank in (0, 1))
        for dump in usual, odd:
            # fr_trace reads only those of NCCL.
            for entry in dump["entries"]:
                entry["profiling_name"] = entry["profiling_name"].replace("gloo", "nccl")
                entry["state"] = "completed" if entry["retired"] else "scheduled"
            dump["pg_config"] = {"0": {"name": "0", "desc": "default_pg", "ranks": str(list(range(ranks)))}}
        folder = Path(f"dumps{ranks}")
        folder.mkdir()
        for rank in range(ranks):
            (folder / f"trace_{rank}").write_bytes(pickle.dumps(odd if rank == 1 else usual, 2))
        os.sync()
        report(f"{ranks} dumps of {steps} collectives, simulated", crashrate("inspect", folder), 1)
        start = time.perf_counter()
        peer = measure("timeout", "600", "torchfrtrace", folder, "--prefix", "trace_")
        print(f"  fr_trace: {time.perf_counter() - start:.1f} s, {peer.megabytes:.0f} MB, exit {peer.code}")
        print("  " + "\n  ".join(line[:150] for line in (peer.out + peer.err).splitlines()[-3:]))


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    run_parts([torchrun, stalls, mpi, sharded, lever, simulated_nodes, simulated_dumps], 7)
