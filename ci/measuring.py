"""What benchmark.py and survival.py share."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Sequence

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = os.environ.get("CRASHRATE", str(ROOT / "build/bin/crashrate"))


@dataclass
class Finished:
    code: int
    out: str
    err: str
    seconds: float
    megabytes: float  # The peak of the largest process in its tree.

    def json(self) -> Any:
        return json.loads(self.out)

    def result(self) -> Any:
        return self.json()["results"][0]


def measure(*command: object) -> Finished:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=out, stderr=err, stdin=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)
        out.seek(0)
        err.seek(0)
        return Finished(process.returncode, out.read(), err.read(), seconds, usage.ru_maxrss * 1024 / 1e6)


def crashrate(command: str, *arguments: object) -> Finished:
    return measure(PROGRAM, command, "--json", "-", *arguments)


def require(condition: bool, evidence: object) -> None:
    if not condition:
        sys.exit(f"FAILED: {evidence}")


def succeeded(finished: Finished) -> Finished:
    require(finished.code == 0, finished)
    return finished


def run_parts(parts: Sequence[Callable[[], None]], usual: int) -> None:
    """Runs the parts that the command line names, or the first `usual`, each in a fresh folder."""
    named = {part.__name__: part for part in parts}
    require(set(sys.argv[1:]) <= set(named), f"the parts are {', '.join(named)}")
    for name in sys.argv[1:] or list(named)[:usual]:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            named[name]()
            sys.stdout.flush()
            os.chdir(ROOT)
