#!/usr/bin/env python3
"""Usage: ci/real_crashes.py [NAME...]

Runs real crashes against the real packages, and checks the cause and the package that each is given. It
installs about 12 GB into crashrate's cache, but two cases need torch in the caller's python3. It exits 1 if
an answer is wrong, or if fewer than four in five of the crashes that showed have a cause. Where the machine
writes cores into the working folder, each trial's core must give that trial's bug, package and line too.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = os.environ.get("CRASHRATE", str(ROOT / "build/bin/crashrate"))


class Crash(NamedTuple):
    name: str
    causes: set[str]
    packages: set[str]
    shipped: bool = False
    installs: tuple[str, ...] = ()  # For packages that overwrite each other's files, in their order.


CRASHES = [
    Crash("duckdb-daemon", {"thread-at-python-exit"}, {"duckdb"}),
    Crash("obstore-async", {"thread-at-python-exit"}, {"obstore"}),
    Crash("duckdb-threads", {"heap-corruption", "deadlock"}, {"duckdb"}),
    Crash("numpy-free-threaded", {"heap-corruption"}, {"numpy"}),
    Crash("polars-mapped-file", {"mapped-file-cut-short"}, {"polars"}),
    Crash("scipy-heap", {"heap-corruption"}, {"scipy"}),
    Crash("scipy-suite", {"heap-corruption"}, {"scipy"}),
    Crash(
        "ray-then-chdb",
        {"symbol-clash"},
        {"chdb", "chdb-core"},
        installs=("ray==2.55.1", "chdb-core==26.3.0", "chdb==4.1.7"),
    ),
    Crash("lightgbm-fork", {"fork-after-threads"}, {"lightgbm"}),
    Crash("numpy-1-extension", {"incompatible-extension"}, {"robust-laplacian"}),
    Crash("pyarrow-read-last", {"thread-at-python-exit"}, {"pyarrow"}),
    Crash("gloo-at-exit", {"thread-at-python-exit"}, {"torch"}, shipped=True),
    Crash("thread-at-exit:cpu", {"thread-at-exit"}, {"torch"}, shipped=True),
    Crash("pyarrow-atexit", {"python-used-after-exit"}, {"libarrow", "pyarrow"}, shipped=True),
    Crash("tensorflow-root", {"symbol-clash"}, {"tensorflow-base"}, shipped=True),
    Crash("tensorflow-triton", {"symbol-clash"}, {"triton"}, shipped=True),
    Crash("tensorflow-torch", {"symbol-clash", "uncaught-exception"}, {"torch"}, shipped=True),
]


def run(crash: Crash, store: str) -> Any:
    target = crash.name if crash.shipped else f"{ROOT}/ci/real/crashes.toml:{crash.name}"
    command = [PROGRAM, "run", target, "--yes", "--store", store, "--core", "--json", "-"]
    if crash.installs:
        venv = f"{store}/{crash.name}"
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        for package in crash.installs:
            subprocess.run([f"{venv}/bin/pip", "install", "--quiet", package], check=True)
        command += ["--environment", venv]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)["results"][0]


def ask(*arguments: str) -> Any:
    return json.loads(
        subprocess.run([PROGRAM, *arguments, "--json", "-"], capture_output=True, check=True).stdout
    )


def core_answers(result: Any, store: str) -> list[str]:
    """For the first trial of each signature: "same", what its core says that it lacks, or "WRONG"."""
    answers = []
    for fault in result["signatures"]:
        files = ask("show", "--store", store, "--trial", str(fault["first_trial"]))["trial"]["files"]
        cores = [file for file in files if "core" in Path(file).name]
        if len(cores) != 1:
            continue
        seen = ask("inspect", "--store", f"{store}/cores", cores[0])["results"][0]
        dead = seen["signatures"][0]
        differing = [key for key in ("bug", "package", "location") if dead[key] != fault[key]]
        # A run gives a trial the bug that its other trials point to, so the trial's own signature decides.
        if dead["id"] == fault["id"] and "bug" in differing:
            differing.remove("bug")
        answers.append("same" if not differing else f"{differing} {' '.join(seen['notes']) or 'WRONG'}")
    for core in Path(store).glob("files/**/*core*"):
        core.unlink()
    return answers


def answers(result: Any) -> tuple[set[str], set[str]]:
    """The causes, and the packages that are blamed rather than called a victim."""
    faults = result["signatures"]
    causes = {fault["cause"]["kind"] for fault in faults if fault["cause"]}
    blamed = [fault for fault in faults if not (fault["cause"] or {}).get("stack_is_victim")]
    if result["diagnosis"]:
        blamed.append(result["diagnosis"])
    blamed += [fault["blame"] for fault in faults]
    return causes, {one["package"]["name"] for one in blamed if one["package"]}


def main() -> int:
    chosen = [crash for crash in CRASHES if crash.name in sys.argv[1:] or len(sys.argv) == 1]
    shown = explained = wrong = 0
    with tempfile.TemporaryDirectory() as store:
        for crash in chosen:
            result = run(crash, store)
            causes, packages = answers(result)
            cores = core_answers(result, store)
            is_wrong = not (causes <= crash.causes and packages <= crash.packages) or "WRONG" in str(cores)
            shown += bool(result["signatures"])
            explained += bool(causes)
            wrong += is_wrong
            count = result["reason"] or f"{result['faults']['count']} of {result['trials']}"
            count += "".join(f"; {one['count']} failed: {one['message']}" for one in result["failures"])
            cells = [", ".join(sorted(names)) or "none" for names in (causes, packages)]
            seen = "ok" if result["signatures"] else "not seen"
            print(
                crash.name,
                count,
                *cells,
                f"cores: {cores}",
                "WRONG" if is_wrong else seen,
                sep=" | ",
                flush=True,
            )
    print(f"{shown} of {len(chosen)} showed; {explained} have a cause; {wrong} are wrong.")
    return int(wrong > 0 or shown == 0 or 5 * explained < 4 * shown)


if __name__ == "__main__":
    sys.exit(main())
