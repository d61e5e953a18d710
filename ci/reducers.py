#!/usr/bin/env python3
"""Usage: ci/reducers.py

Reduces the same scripts with `crashrate reduce --lines` and with shrinkray 26.9 or later, which must be on
the PATH. The crash is a model: a library that is used after it was closed crashes at a given rate.
"""

from __future__ import annotations

import ast
import random
import subprocess
import sys
from pathlib import Path

from measuring import crashrate, measure, require, run_parts

LIBRARY = """
#include <sys/random.h>
static int state;
void open_it(void) { state = 1; }
void close_it(void) { if (state == 1) state = 2; }
int use_it(void) {
  unsigned draw;
  getrandom(&draw, sizeof draw, 0);
  return state == 2 && draw % 100 < PERCENT ? *(volatile int*)0 : 0;
}
"""
FRESH_TRIALS = 200


def script_around(library: Path, seed: int) -> str:
    """Twelve functions and a main one, with the three calls that matter somewhere among them."""
    draw = random.Random(seed)
    calls = dict(zip(sorted(draw.sample(range(12), 3)), ["open_it", "close_it", "use_it"]))
    lines = ["import ctypes", "import math", f"lib = ctypes.CDLL({str(library)!r})"]
    for step in range(12):
        lines += [
            f"def step_{step}(values, scale={draw.randint(2, 9)}):",
            "    kept = []",
            "    for value in values:",
            f"        if value % {draw.randint(2, 5)} < 4:",
            "            kept.append(int(math.sqrt(value * scale)) + 1)",
            f"    lib.{calls[step]}()" if step in calls else "    print(len(kept))",
            "    return kept + [scale]",
        ]
    lines += ["def main():", "    values = list(range(20))"]
    lines += [f"    values = step_{step}(values)" for step in range(12)]
    return "\n".join([*lines, "if __name__ == '__main__':", "    main()", ""])


def describe(script: Path, trials: int) -> str:
    statements = sum(isinstance(node, ast.stmt) for node in ast.walk(ast.parse(script.read_bytes())))
    crashes = crashrate("run", "-n", FRESH_TRIALS, "-j", 2, script).result()["exit_139"]["count"]
    return f"{trials} trials, {statements} statements, which crash in {crashes} of {FRESH_TRIALS}"


def ours(text: str) -> str:
    Path("ours.py").write_text(text)
    finished = crashrate("reduce", "--yes", "--lines", "ours.py", "-o", "left.py")
    require(finished.code == 0, finished)
    return describe(Path("left.py"), finished.json()["trials"])


def shrinkray(text: str) -> str:
    script, test, log = Path("theirs.py"), Path("crashes.sh"), Path("trials").resolve()
    script.write_text(text)
    log.write_text("")
    test.write_text(f"#!/bin/sh\necho >> '{log}'\n'{sys.executable}' \"$1\" > /dev/null 2>&1\n[ $? = 139 ]\n")
    test.chmod(0o755)
    options = ["--no-llm", "--ui", "basic", "--parallelism", "1", "--no-history", "--timeout", "2"]
    # It can refuse a script that happens not to crash at the start, so it gets several starts.
    for refusals in range(30):
        code = measure("timeout", 600, "shrinkray", *options, test.resolve(), script).code
        if code in (0, 124):
            ending = "stopped after ten minutes" if code == 124 else "finished"
            return f"{describe(script, len(log.read_text()))}; {ending}, having refused {refusals} starts"
    return "it refused 30 starts"


def side_by_side() -> None:
    Path("model.c").write_text(LIBRARY)
    for percent in (100, 50, 10):
        library = Path(f"libmodel{percent}.so").resolve()
        subprocess.run(
            ["cc", "-shared", "-fPIC", f"-DPERCENT={percent}", "model.c", "-o", library], check=True
        )
        text = script_around(library, percent)
        for reducer in (ours, shrinkray):
            print(f"{percent}%, {reducer.__name__}: {reducer(text)}", flush=True)


if __name__ == "__main__":
    run_parts([side_by_side], usual=1)
