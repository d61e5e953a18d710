#!/usr/bin/env python3
"""Usage: ci/survival.py [kills] [floods] [soak]

The ordeals that take too long for the tests, against build/bin/crashrate or $CRASHRATE. It stops at the first
that fails.
"""

from __future__ import annotations

import collections
import os
import random
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Callable

from measuring import PROGRAM, crashrate, require, run_parts


def use_own_tmp() -> Path:
    tmp = Path("tmp").resolve()
    tmp.mkdir()
    os.environ["TMPDIR"] = str(tmp)
    return tmp


def processes_in(tmp: Path) -> list[Path]:
    """The harness and all that it starts inherit TMPDIR."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if f"TMPDIR={tmp}\0".encode() in (process / "environ").read_bytes():
                found.append(process)
        except OSError:
            continue
    return found


def require_nothing_left(tmp: Path) -> None:
    deadline = time.monotonic() + 10
    while processes_in(tmp) and time.monotonic() < deadline:
        time.sleep(0.01)
    require(not processes_in(tmp) and not list(tmp.iterdir()), (processes_in(tmp), list(tmp.iterdir())))


def stored_trials(store: str) -> set[tuple[int, int, int, float]]:
    database = sqlite3.connect(f"{store}/store.db")
    rows = set(database.execute("SELECT run, arm, number, started FROM trials"))
    database.close()
    return rows


def crashes_if(condition: str) -> str:
    return f"sh -c 'if [ {condition} ]; then kill -SEGV $$; fi'"


# The arguments of each kind of search, its share of the kills, and what its answer must be.
SEARCHES: list[tuple[str, int, Callable[[Any], bool]]] = [
    (
        f"run -n 60 -- {crashes_if('$(({trial} % 5)) = 0')}",
        250,
        lambda answer: [answer["results"][0]["outcomes"][name] for name in ("passed", "crashed")] == [48, 12],
    ),
    ("run --max-rate 5% -- true", 150, lambda answer: answer["results"][0]["gate"]["verdict"] == "passed"),
    (f'compare -a "{crashes_if("1 = 1")}" -b true', 150, lambda answer: answer["verdict"] == "a-worse"),
    (
        f"bisect --values 1,2,3,4,5,6 -- {crashes_if('{} -ge 4')}",
        150,
        lambda answer: answer["changes"][0]["after"] == "4",
    ),
    (
        "reduce --items items -- sh -c 'case $* in *b*e*) kill -SEGV $$; esac' sh {items}",
        150,
        lambda answer: answer["minimal"] == ["b", "e"],
    ),
    (
        f"provoke -- {crashes_if('$CRASHRATE_PROVOKE.x != .x')}",
        75,
        lambda answer: answer["verdict"] == "provoked",
    ),
    (f"triage --yes -o report -- {crashes_if('1 = 1')}", 75, lambda answer: answer["verdict"] == "reported"),
]


def kills() -> None:
    tmp = use_own_tmp()
    Path("items").write_text("\n".join("abcdef"))
    moments = random.Random(139)
    for line, share, is_right in SEARCHES:
        command, *arguments = shlex.split(line)
        arguments = ["--store", "store", "-j", "2", *arguments]
        whole = crashrate(command, *arguments)
        require(is_right(whole.json()), whole)
        seen: collections.Counter[str] = collections.Counter()
        for _ in range(share):
            for folder in ("store", "report"):
                shutil.rmtree(folder, ignore_errors=True)
            harness = subprocess.Popen(
                [PROGRAM, command, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            time.sleep(moments.uniform(0, whole.seconds))
            harness.send_signal(signal.SIGKILL)
            seen["had ended"] += harness.wait() != -signal.SIGKILL
            if crashrate("show", "--store", "store").code == 2:
                seen["killed before the run was stored"] += 1
                continue
            before = stored_trials("store")
            resumed = crashrate("resume", "--store", "store")
            require(resumed.code == whole.code and is_right(resumed.json()), resumed)
            require(before <= stored_trials("store"), "a stored trial was lost or run again")
            require_nothing_left(tmp)
            seen["resumed to the right answer"] += 1
        print(f"{share} kills of {command}:", dict(seen), flush=True)


def floods() -> None:
    tmp = use_own_tmp()
    threads = (
        "import ctypes, threading, time\n"
        "for _ in range(1000): threading.Thread(target=time.sleep, args=[600], daemon=True).start()\n"
        "ctypes.string_at(0)"
    )
    for name, outcome, command in [
        ("10 GB of lines", "passed", ["sh", "-c", "yes 'step 1, loss 0.25' | head -c 10000000000"]),
        ("10 GB with no newline", "passed", ["head", "-c", "10000000000", "/dev/zero"]),
        (
            "1 GB of lines that name CUDA",
            "passed",
            ["sh", "-c", "yes 'step 1 on cuda:0' | head -c 1000000000"],
        ),
        ("1,000 threads and a crash", "crashed", [sys.executable, "-c", threads]),
        ("500 processes", "passed", ["sh", "-c", "for i in $(seq 500); do sleep 600 & done"]),
    ]:
        finished = crashrate("run", "-n", 1, "--", *command)
        require(finished.result()["outcomes"][outcome] == 1 and finished.megabytes < 100, finished)
        require_nothing_left(tmp)
        print(f"{name}: {finished.seconds:.1f} s, {finished.megabytes:.0f} MB")


def soak() -> None:
    tmp = use_own_tmp()
    # Every 10,000th trial notes the pages and descriptors of its supervisor and of the coordinator.
    script = """
        if [ $(({trial} % 10000)) = 1 ]; then
          for pid in $PPID $(cut -d' ' -f4 /proc/$PPID/stat); do
            echo $(cut -d' ' -f2 /proc/$pid/statm) $(ls /proc/$pid/fd | wc -l)
          done | xargs >> samples
        fi
        [ $(({trial} % 10)) != 0 ] || kill -SEGV $$"""
    finished = crashrate("run", "-n", 100001, "-j", 2, "--", "sh", "-c", script)
    require(finished.result()["outcomes"]["crashed"] == 10000, finished)
    require_nothing_left(tmp)
    samples = [list(map(int, line.split())) for line in Path("samples").read_text().splitlines()][1:]
    for name, column in [("a supervisor", 0), ("the coordinator", 2)]:
        megabytes = [sample[column] * os.sysconf("SC_PAGESIZE") / 1e6 for sample in samples]
        descriptors = [sample[column + 1] for sample in samples]
        require(megabytes[-1] < megabytes[1] + 1 and descriptors[-1] <= descriptors[0], samples)
        print(
            f"{name}, from trial 10,000 to 100,000: {megabytes[0]:.1f} to {megabytes[-1]:.1f} MB, "
            f"{descriptors[0]} to {descriptors[-1]} descriptors"
        )


if __name__ == "__main__":
    run_parts([kills, floods, soak], usual=3)
