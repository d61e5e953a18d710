#!/usr/bin/env python3
"""Usage: ci/real_wrong_results.py [alarms] [cost] [mistakes] [reports] [healthy] [peers] [gpu_cost]

Provokes races between streams and reads of unwritten memory, and measures the checks of results. It needs
torch 2.11 in python3. All but the first two need a GPU that nothing else uses, and run only when named. None
faults the GPU.
"""

from __future__ import annotations

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measuring import PROGRAM, ROOT, crashrate, measure, require, run_parts

WRONG = ROOT / "ci/real/wrong"
MISTAKES = WRONG / "stream_mistakes.py"
NAMES = ("missing_wait", "freed_early", "refilled", "read_early", "deformable", "unused_rows")
CHECK = ("--check-output", "loss")


def alarms() -> None:
    """Each run learns afresh, so a poor start counts too."""
    for name in ("calm", "rounded", "chaotic", "last"):
        flags = (*CHECK, "-n", 50, "-j", 2, "--trace", "off", WRONG / "noisy.py", "--", name)
        results = [crashrate("run", "--seed", 1000 * run, *flags).result() for run in range(20)]
        wrong, trials = (
            sum(one["faults"]["count"] for one in results),
            sum(one["trials"] for one in results),
        )
        print(f"{name}: {wrong} alarms in {trials} trials")
        require(wrong * 1000 <= trials == 1000, "too many alarms, or too few trials")


def cost(device: str = "cpu") -> None:
    crashrate("run", "-n", 1, "--check-nan", "--trace", "off", WRONG / "nan_cost.py", "--", device)
    print(measure(PROGRAM, "show", "--trial", 1).out)


def gpu_cost() -> None:
    cost("cuda")


def is_explained(script: Path, *name: str) -> bool:
    finished = crashrate("provoke", *CHECK, script, "--", *name)
    answer = finished.json()
    print(f"{script.stem} {' '.join(name)}: {finished.seconds:.0f} s. {answer['summary']}")
    if answer["verdict"] != "provoked":
        return False
    print(
        *(
            f"{arm}: {answer[arm]['faults']['count']} of {answer[arm]['trials']}."
            for arm in ("plain", "provoked")
        )
    )
    fault = answer["provoked"]["signatures"][0]
    print(fault["cause"] and fault["cause"]["explanation"])
    lines = script.read_text().split("\n")
    marks = [lines[side["location"]["line"] - 1].partition("#")[2] for side in fault["sides"] or []]
    return len(marks) == 2 and all(
        " ".join([*name, side]) in mark for side, mark in zip(("first", "second"), marks)
    )


def mistakes() -> None:
    missed = [name for name in NAMES if not is_explained(MISTAKES, name)]
    require(not missed, missed)


def reports() -> None:
    missed = [name for name in ("circular_pad.py", "compiled_download.py") if not is_explained(WRONG / name)]
    require(not missed, missed)


def healthy() -> None:
    """They share the GPU, which only disturbs them more."""

    def is_clean(target: tuple[object, ...]) -> bool:
        recipes = ("late-stream,stream=default", "late-stream,stream=others", "gpu-poison")
        cases = [Path(f"{target[1]}-{at}.toml") for at in range(len(recipes))]
        for case, recipe in zip(cases, recipes):
            case.write_text(
                f'source = "{target[0]}"\nargs = {list(target[1:])}\nprovoke = "{recipe}"\ndirectory = "."'
            )
        finished = crashrate("run", "-n", 3, "-j", 3, *CHECK, "--store", target[1], *cases)
        passes = {
            one["conditions"]["provoke"]: one["outcomes"]["passed"] for one in finished.json()["results"]
        }
        print(target[1], passes, finished.err[-2000:] if finished.code else "")
        return passes == dict.fromkeys(recipes, 3)

    programs = ("ranks", "compiled", "prefetch", "graphs", "cupy_streams")
    targets = [
        *((WRONG / "healthy.py", name) for name in programs),
        *((MISTAKES, name, "--fixed") for name in NAMES),
    ]
    with ThreadPoolExecutor(5) as pool:
        require(all(list(pool.map(is_clean, targets))), "a correct program went wrong")


def peers() -> None:
    tools = {"torch's stream sanitizer": ["env", "TORCH_CUDA_SANITIZER=1"]}
    if shutil.which("compute-sanitizer"):
        initcheck = ["compute-sanitizer", "--tool", "initcheck", "--error-exitcode", "1"]
        tools["initcheck"] = ["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", *initcheck]
    for tool, command in tools.items():
        for name in NAMES:
            broken, fixed = (
                measure(*command, "python3", MISTAKES, name, *flag).code for flag in ([], ["--fixed"])
            )
            print(
                f"{tool}, {name}: {'found' if broken else 'missed'}{', and also if fixed' if fixed else ''}"
            )


if __name__ == "__main__":
    run_parts([alarms, cost, mistakes, reports, healthy, peers, gpu_cost], usual=2)
