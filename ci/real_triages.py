#!/usr/bin/env python3
"""Usage: ci/real_triages.py [project] [suite] [pyarrow] [imports] [cufft]

Takes real crashes in real packages through `triage`, and checks that each ends in a verified report and
leaves nothing else in its folder. It installs about 8 GB into crashrate's cache. `cufft` needs a GPU and
torch, and runs only when named.
"""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from measuring import ROOT, crashrate, require, run_parts

REAL = ROOT / "ci/real"


def triage(*arguments: object) -> None:
    before = set(Path().rglob("*"))
    finished = crashrate("triage", "--yes", "-j", 2, "-o", "out", *arguments)
    answer = finished.json()
    for stage in answer["stages"]:
        print(f"  {stage['name']} {stage['status']}: {stage['summary']}")
    print(
        f"{finished.seconds / 60:.1f} minutes as user {os.getuid()}, {answer['verdict']}: {answer['title']}"
    )
    require(answer["verdict"] == "reported", finished.err)
    expected = {".crashrate", "out", "__pycache__", ".pytest_cache"}
    litter = [path for path in set(Path().rglob("*")) - before if expected.isdisjoint(path.parts)]
    require(not litter, litter)


def project() -> None:
    shutil.copytree(REAL / "sensor_summary", ".", dirs_exist_ok=True)
    triage("main.py", "--environment", REAL / "duckdb-1.1.0.txt", "--", "--config", "config.json")


def suite() -> None:
    shutil.copy(REAL / "scipy_heap_suite.py", "test_special.py")
    for name in "az":
        Path(f"test_{name}.py").write_text("".join(f"def test_{n}(): assert {n} >= 0\n" for n in range(250)))
    triage("--environment", REAL / "scipy-pytest.txt", "--", "pytest", "-q")


def pyarrow() -> None:
    triage("pyarrow-atexit")


def imports() -> None:
    triage("tensorflow-root")


def cufft() -> None:
    triage("cufft-cache-race", "--no-install")


if __name__ == "__main__":
    run_parts([project, suite, pyarrow, imports, cufft], usual=4)
