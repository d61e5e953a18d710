"""Makes a script from a seed that gives a model of the driver random work, of which one launch faults."""

from __future__ import annotations

import random
import subprocess
from pathlib import Path

from measuring import ROOT

LIBRARY = """\
import ctypes as c
driver, names = c.CDLL("libcuda.so.1"), {}
def launch(name, grid, stream, value):
    name, parameters = names.setdefault(name, name.encode()), c.pointer(c.pointer(c.c_int(value)))
    driver.cuLaunchKernel(name, grid, 1, 1, 32, 1, 1, 0, c.c_void_p(stream), parameters, None)
def check(status):
    if status: raise RuntimeError(f"CUDA error: {status}")
"""


def build_driver(folder: Path) -> None:
    (folder / "site-packages").mkdir(parents=True)
    (folder / "site-packages/gpu.py").write_text(LIBRARY)
    sources = [ROOT / f"harness/testing/victims/fake_{part}.cpp" for part in ("driver", "launches", "dump")]
    flags = ["-std=c++20", "-shared", "-fPIC", "-Wl,-Bsymbolic,-soname,libcuda.so.1"]
    subprocess.run(["c++", *flags, *sources, "-o", folder / "libcuda.so.1"], check=True)


def script_with_fault(dice: random.Random) -> tuple[list[str], int]:
    """Its lines, and the number of the one that faults."""

    def launch(stream: int, value: int) -> str:
        return (
            f"launch('{dice.choice(['add', 'add', 'scale'])}', {dice.choice([1, 1, 8])}, {stream}, {value})"
        )

    def other_work() -> list[str]:
        lines = []
        for _ in range(dice.randrange(12)):
            stream = dice.choice([16, 32])
            line = launch(stream, dice.randrange(9))
            waits = [f"check(driver.cuStreamSynchronize({stream}))", "check(driver.cuCtxSynchronize())"]
            loop = f"for _ in range({dice.choice([2, 300])}): {line}"
            lines.append(dice.choices([line, loop, *waits], [6, 2, 2, 1])[0])
        return lines

    faulting = launch(16, -1)
    middle = [faulting]
    if dice.random() < 0.3:
        capture = [
            "driver.cuStreamBeginCapture_v2(16, 0)",
            launch(16, 1),
            faulting,
            "driver.cuStreamEndCapture(16, 0)",
        ]
        middle = [*capture, *other_work(), "driver.cuGraphLaunch(0, 16)"]
    lines = ["from gpu import *", *other_work(), *middle, *other_work(), "check(driver.cuCtxSynchronize())"]
    return lines, lines.index(faulting) + 1
