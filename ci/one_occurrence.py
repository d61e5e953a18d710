#!/usr/bin/env python3
"""Usage: ci/one_occurrence.py [start] [worst] [training] [peers] [kills]

Measures `watch` and `inspect`, as docs/watching.md reports them. `training` and `peers` need torch in the
caller's python3, and `peers` needs gdb, pystack and a machine that writes cores into the working folder.
"""

from __future__ import annotations

import contextlib
import os
import random
import signal
import statistics
import subprocess
import time
from pathlib import Path
from typing import Sequence

from measuring import PROGRAM, ROOT, crashrate, measure, require, run_parts

JOBS = ROOT / "ci/real/watched"
WATCH = [PROGRAM, "watch", "--stall", "10m", "--"]


def plain_and_watched(command: Sequence[object], rounds: int, prints_time: bool) -> tuple[float, float]:
    """The median of each, in turns."""
    times: tuple[list[float], list[float]] = ([], [])
    for turn in range(2 * rounds):
        is_watched = turn % 4 in (1, 2)
        finished = measure(*(WATCH if is_watched else []), *command)
        require(finished.code == 0, finished.err)
        times[is_watched].append(float(finished.out) if prints_time else finished.seconds)
    return statistics.median(times[0]), statistics.median(times[1])


def start() -> None:
    delays = []
    for _ in range(30):
        before = time.time()
        delays.append(float(measure(*WATCH, "date", "+%s.%N").out) - before)
    print(f"until the job runs: {1000 * statistics.median(delays):.1f} ms")
    plain, watched = plain_and_watched(["true"], 30, prints_time=False)
    print(f"from start to end: {1000 * (watched - plain):.1f} ms more")


def worst() -> None:
    require(measure("cc", "-O2", "-pthread", JOBS / "churn.c", "-o", "churn").code == 0, "no compiler")
    for what in ("threads", "forks", "programs", "signals", "lines"):
        plain, watched = plain_and_watched(["./churn", what], 6, prints_time=True)
        print(f"{what}: {plain:.2f} us each, watched {watched:.2f} us, {watched / plain - 1:+.0%}")


def start_training(*prefix: str) -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    command = [*prefix, "python3", str(JOBS / "training.py")]
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, bufsize=0)


def reply_of(job: subprocess.Popen[bytes]) -> bytes:
    """To an empty line."""
    if job.stdin is None or job.stdout is None:
        raise ValueError("the job has no pipes")
    job.stdin.write(b"\n")
    return job.stdout.readline()


def training() -> None:
    """Several processes take turns, since a machine's speed drifts by more than the cost."""
    # Otherwise glibc gives memory back in some processes and not in others, which changes a step by a tenth.
    os.environ.update(MALLOC_TRIM_THRESHOLD_=str(1 << 30), MALLOC_MMAP_THRESHOLD_=str(1 << 25))
    with contextlib.ExitStack() as stack:
        jobs = [stack.enter_context(start_training(*prefix)) for prefix in ([], WATCH) * 5]
        turns = [[float(reply_of(job)) for job in jobs] for _ in range(60)]
    medians = [statistics.median(times) for times in zip(*turns)]
    plain, watched = statistics.mean(medians[::2]), statistics.mean(medians[1::2])
    spread = statistics.stdev(medians[::2]) / plain
    print(
        f"a step: {plain:.2f} ms, watched {watched / plain - 1:+.1%}; plain processes differ by {spread:.1%}"
    )


def peers() -> None:
    def compare(what: str, commands: dict[str, list[object]]) -> None:
        for name, command in commands.items():
            runs = [measure(*command) for _ in range(5)]
            require(all("training.py" in one.out for one in runs) or name == "gdb", runs[0].err)
            print(f"{what}, {name}: {statistics.median(one.seconds for one in runs):.2f} s")

    with start_training("sh", "-c", 'ulimit -c unlimited; exec "$@"', "sh") as job:
        require(bool(reply_of(job)), "the job has failed")
        python = os.readlink(f"/proc/{job.pid}/exe")
        stacks = ["gdb", "-nx", "-batch", "-ex", "thread apply all bt"]
        compare(
            "live",
            {
                "crashrate": [PROGRAM, "inspect", job.pid],
                "gdb": [*stacks, "-p", job.pid],
                "pystack": ["pystack", "remote", "--native-all", job.pid],
            },
        )
        print(f"the longest pause: {1000 * crashrate('inspect', job.pid).json()['paused']:.1f} ms")
        job.send_signal(signal.SIGABRT)
    core = next(Path().glob("core*"))
    compare(
        f"a core of {core.stat().st_size >> 20} MiB",
        {
            "crashrate": [PROGRAM, "inspect", core],
            "gdb": [*stacks, python, core],
            "pystack": ["pystack", "core", "--native-all", core, python],
        },
    )


def kills() -> None:
    """The job sends itself signals all the while, and at the end says whether it got them all."""
    require(measure("cc", "-O2", "-pthread", JOBS / "churn.c", "-o", "churn").code == 0, "no compiler")
    chance = random.Random(1)
    while_paused = 0

    def is_traced(pid: int) -> bool:
        return "TracerPid:\t0" not in Path(f"/proc/{pid}/status").read_text()

    for turn in range(1000):
        victim = ("inspect", "relay", "keeper", "inspect", "both")[turn % 5]
        prefix = [] if victim == "inspect" else [PROGRAM, "watch", "--stall", "20ms", "--"]
        pipe = subprocess.PIPE
        command = [*prefix, "./churn", "echo"]
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, bufsize=0
        ) as first:
            job = int(reply_of(first))
            children = Path(f"/proc/{first.pid}/task/{first.pid}/children").read_text().split()
            keeper = [int(child) for child in children if int(child) != job]
            doomed = {"relay": [first.pid], "keeper": keeper, "both": [first.pid, *keeper]}.get(victim, [])
            quiet = subprocess.DEVNULL
            reader = (
                None
                if doomed
                else subprocess.Popen([PROGRAM, "inspect", str(job)], stdout=quiet, stderr=quiet)
            )
            # A pause is short, so most kills wait for one.
            deadline = time.monotonic() + chance.uniform(0, 0.3)
            while time.monotonic() < deadline and not is_traced(job):
                pass
            while_paused += is_traced(job)
            for pid in [reader.pid] if reader else doomed:
                os.kill(pid, signal.SIGKILL)
            if reader:
                reader.wait()
            signal.alarm(20)
            require(reply_of(first) == b"no signal was lost\n", f"kill {turn}, of {victim}")
            signal.alarm(0)
    print(f"1000 kills, {while_paused} of them during a pause: every job went on, and lost no signal")


if __name__ == "__main__":
    run_parts([start, worst, training, peers, kills], usual=2)
