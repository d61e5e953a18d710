#!/usr/bin/env python3
"""Usage: ci/benchmark.py [empty] [crash] [nights] [fence] [gpu] [cold]

Measures build/bin/crashrate, or $CRASHRATE, beside its peers, with stacks and storage on. Rivals take turns,
and each figure is a median. `crash` needs gdb and cc, and `fence` bubblewrap and torch. `gpu` and `cold`
need a GPU and torch, and run only when named.
"""

from __future__ import annotations

import os
import sqlite3
import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import Callable

from measuring import PROGRAM, ROOT, crashrate, measure, require, run_parts, succeeded


def medians(rounds: int, **rivals: Callable[[], float]) -> dict[str, float]:
    turns = [{name: rival() for name, rival in rivals.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in turns) for name in rivals}


def seconds_a_trial(trials: int, outcome: str, *arguments: object) -> float:
    """The whole command's time, from its start to its report, over its trials."""
    finished = crashrate("run", "-n", trials, *arguments)
    result = finished.result()
    require(result["outcomes"][outcome] == trials and result["conditions"]["trace"], finished)
    require(all(signature["frames"] for signature in result["signatures"]), finished)
    return finished.seconds / trials


def seconds_in_xargs(trials: int, jobs: int, *command: object) -> float:
    loop = f'seq {trials} | xargs -P{jobs} -I{{}} "$@"'
    return succeeded(measure("sh", "-c", loop, "sh", *command)).seconds / trials


def empty() -> None:
    took = medians(
        9,
        ours=lambda: seconds_a_trial(2000, "passed", "-j", 2, "--", "/bin/true"),
        xargs=lambda: seconds_in_xargs(2000, 2, "/bin/true"),
    )
    ours, xargs = took["ours"], took["xargs"]
    print(f"empty trials: {2000 * ours:.2f} s, xargs {2000 * xargs:.2f} s: {ours / xargs:.2f} times its time")


def crash() -> None:
    Path("crash.c").write_text("int main(void) { return *(volatile int*)0; }\n")
    succeeded(measure("cc", "crash.c", "-o", "crash"))

    def under_gdb() -> float:
        no_debug_files = ["-iex", "set debug-file-directory /dev/null", "-iex", "set debuginfod enabled off"]
        finished = measure("gdb", "-batch", *no_debug_files, "-ex", "run", "-ex", "bt", "./crash")
        require("#0 " in finished.out, finished)
        return finished.seconds

    took = medians(
        5,
        ours=lambda: seconds_a_trial(2000, "crashed", "--", "./crash"),
        gdb=lambda: statistics.mean(under_gdb() for _ in range(10)),
    )
    ours, gdb = took["ours"], took["gdb"]
    print(
        f"a crash with its stack: {1e3 * ours:.2f} ms, gdb {1e3 * gdb:.0f} ms: {gdb / ours:.0f} times faster"
    )


def nights() -> None:
    """A real night of 20 known crashes, with its rows repeated for 1,800 runs."""
    Path("cases").mkdir()
    for number in range(20):
        Path(f"cases/known-{number}.toml").write_text(
            """command = ["sh", "-c", "[ $(({trial} % 10)) != 0 ] || kill -SEGV $$"]\nexpect = "faults"\n"""
        )

    def night(store: str) -> float:
        return succeeded(crashrate("run", "cases", "--store", store)).seconds

    night("full")
    database = sqlite3.connect("full/store.db")
    for table in ("runs", "arms", "trials", "details"):
        database.execute(f"CREATE TEMP TABLE more_{table} AS SELECT * FROM {table}")
        step = "key = key + 1, id = 'night-' || key" if table == "runs" else "run = run + 1"
        for _ in range(1799):
            database.execute(f"UPDATE more_{table} SET {step}")
            database.execute(f"INSERT INTO {table} SELECT * FROM more_{table}")
    database.commit()
    database.close()
    took = medians(5, empty=lambda: night(tempfile.mkdtemp(dir=".")), full=lambda: night("full"))
    print(f"20 known crashes: {took['full']:.2f} s after 1,800 runs, {took['empty']:.2f} s in an empty store")


def fence() -> None:
    """`replay` can run the same trials behind each kind of fence and with none."""
    Path("forbidden").mkdir()
    Path("forbidden/bwrap").symlink_to("/bin/false")
    paths = {
        "namespaces": os.environ["PATH"],
        "landlock": f"{Path('forbidden').resolve()}:{os.environ['PATH']}",
    }

    def replay(trials: int, kind: str | None) -> float:
        flags = ["--here", "--yes", "--json", "-", "-n", trials, *([] if kind else ["--no-fence"])]
        path = paths.get(kind or "", os.environ["PATH"])
        finished = succeeded(measure("env", f"PATH={path}", PROGRAM, "replay", "b.zip", *flags))
        result = finished.result()
        require(result["outcomes"]["passed"] == trials and result["conditions"]["fence"] == kind, finished)
        return finished.seconds / trials

    for trials, command in {
        500: ["true"],
        100: ["python3", "-c", "pass"],
        4: ["python3", "-c", "import torch"],
    }.items():
        succeeded(crashrate("run", "-n", 1, "--", *command))
        succeeded(crashrate("report", "-o", "b.zip"))
        took = medians(5, **{str(kind): partial(replay, trials, kind) for kind in (None, *paths)})
        costs = ", ".join(f"{kind} {1e3 * (took[kind] - took['None']):+.1f} ms" for kind in paths)
        print(f"{' '.join(command)}: {1e3 * took['None']:.1f} ms a trial with no fence; {costs}")


def cold() -> None:
    os.environ["CRASHRATE_CACHE"] = os.path.abspath("cache")
    cases = ("conv1x1-backward", "cufft-plan-many", "chunk-index-backward")
    finished = succeeded(crashrate("run", "-n", 16, *cases))
    database = sqlite3.connect(".crashrate/store.db")
    each = [
        round(seconds) for (seconds,) in database.execute("SELECT sum(duration) FROM trials GROUP BY arm")
    ]
    print(f"from a cold cache: {finished.seconds:.0f} s, of which trials take {dict(zip(cases, each))}")


def gpu() -> None:
    os.environ["CRASHRATE_CACHE"] = os.path.abspath("cache")
    succeeded(crashrate("run", "conv1x1-backward", "-n", 1))
    [repro] = Path("cache").glob("builds/*/*/conv1x1_backward")
    case = ("conv1x1-backward", "-j", "auto")
    took = medians(
        3,
        loop=lambda: seconds_in_xargs(128, 16, repro, "--seed={}"),
        crashrate=lambda: seconds_a_trial(128, "passed", *case),
        fast_start=lambda: seconds_a_trial(128, "passed", *case, "--fast-start"),
        python=lambda: seconds_in_xargs(3, 1, "python3", ROOT / "cases/scripts/conv1x1.py", "--seed={}"),
    )
    for name, seconds in took.items():
        print(
            f"{name}: {1 / seconds:.2f} trials a second, {took['loop'] / seconds:.2f} times the bare loop, "
            f"{took['python'] / seconds:.1f} times the serial Python loop"
        )


if __name__ == "__main__":
    run_parts([empty, crash, nights, fence, gpu, cold], usual=4)
