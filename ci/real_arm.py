#!/usr/bin/env python3
"""Usage: ci/real_arm.py

Runs real faults here, and from aarch64 wheels in ci/try-arm's guest. Each must get the same bug, package and
line on both, and the guest's store must merge into one here.
"""

from __future__ import annotations

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

from measuring import PROGRAM, ROOT, crashrate, measure, require, run_parts, succeeded

CRASHES = (
    "multidict_merge",
    "numpy_string_fill",
    "shapely_node",
    "sparse_product",
    "memmap_samples",
    "tree_sitter_lines",
)
SHARE = ROOT / "build/arm/share"


def install(name: str, processor: str, folder: Path) -> None:
    wheels = ["--only-binary", ":all:", "--python-version", "3.11", "--target", folder / name]
    for platform in ("manylinux2014", "manylinux_2_28"):
        wheels += ["--platform", f"{platform}_{processor}"]
    succeeded(measure("python3", "-m", "pip", "install", *wheels, "-r", ROOT / f"ci/real/blame/{name}.txt"))
    shutil.copy(ROOT / f"ci/real/blame/{name}.py", folder)


def verdict(answer: Any) -> tuple[object, ...]:
    [crash, *_] = answer["results"][0]["signatures"]
    return crash["bug"], crash["package"], crash["location"]["line"]


def crashes() -> None:
    shutil.rmtree(SHARE, ignore_errors=True)
    for name in CRASHES:
        install(name, "x86_64", Path.cwd())
        install(name, "aarch64", SHARE)
    job = f"""cd /share; for name in {" ".join(CRASHES)}; do
        crashrate run -n 1 --timeout 10s --env PYTHONPATH=/share/$name --json $name.json $name.py
    done; true"""
    subprocess.run([ROOT / "ci/try-arm", job], check=True)
    for name in CRASHES:
        path = f"PYTHONPATH={Path(name).resolve()}"
        here = verdict(
            crashrate(
                "run", "-n", 1, "--timeout", "10s", "--env", path, "--", "/usr/bin/python3", f"{name}.py"
            ).json()
        )
        there = verdict(json.loads((SHARE / f"{name}.json").read_text()))
        print(f"{name}: {here} here, {there} on aarch64")
        require(here == there, "they differ")
    succeeded(measure(PROGRAM, "merge", SHARE / ".crashrate", "--store", "merged"))
    merged = crashrate("show", "--store", "merged").result()
    require(merged["conditions"]["architecture"] == "aarch64", merged)


if __name__ == "__main__":
    run_parts([crashes], usual=1)
