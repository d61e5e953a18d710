#!/usr/bin/env python3
"""Usage: ci/real_operators.py [cpu] [lines] [libraries] [cost] [attention] [embedding] [index]

Takes real faults in torch's operators, each late in a training script, to their line and to a repro.
It needs torch 2.11 in python3. All but `cpu` need a GPU, and run only when named. `lines`, `attention`,
`embedding` and `index` each fault the GPU up to five times.
"""

from __future__ import annotations

import contextlib
import os
import statistics
import subprocess
from pathlib import Path
from typing import Any

from measuring import PROGRAM, ROOT, crashrate, require, run_parts

GPU = ROOT / "ci/real/gpu"


def marked_line(script: Path, mark: str = "It faults here.") -> int:
    return next(number for number, line in enumerate(script.read_text().split("\n"), 1) if mark in line)


def reduce(script: Path, *arguments: str, mark: str = "It faults here.") -> None:
    finished = crashrate("reduce", "--operators", script, "-o", script.stem, *arguments)
    answer = finished.json()
    print(f"{script.name}: {finished.seconds:.0f} s, {answer['device_faults']} faults on the GPU")
    print(answer["summary"])
    require(answer["verdict"] == "reduced" and answer["cpp"], finished.err)
    print(answer["script_text"])
    require(answer["script_text"].count("\n") <= 20, "it has more than 20 lines")
    place = answer["results"][0]["signatures"][0]["location"]
    require(place["line"] == marked_line(script, mark), place)


def cpu() -> None:
    for script in sorted((ROOT / "ci/real/operators").glob("*.py")):
        reduce(script)


def attention() -> None:
    reduce(GPU / "attention_memory.py")


def embedding() -> None:
    reduce(GPU / "click_model.py")


def index() -> None:
    reduce(GPU / "click_model.py", "--", "new-value", mark="The assertion fails here.")


def fault_of(*target: object) -> Any:
    return crashrate("run", "-n", 1, *target).result()["signatures"][0]


def lines() -> None:
    compile_command = ["nvcc", "-g", "-O2", "-arch=native", "--default-stream", "per-thread", "-o", "stencil"]
    subprocess.run([*compile_command, GPU / "stencil.cu"], check=True)
    wrong = []
    for name, target, mark in (
        ("attention_memory.py", [], "It faults here."),
        ("click_model.py", [], "It faults here."),
        ("click_model.py", ["--", "new-value"], "The assertion fails here."),
        ("cupy_histogram.py", [], "It faults here."),
        ("stencil.cu", ["--", "./stencil"], "It faults here."),
    ):
        fault = fault_of(*([GPU / name] if name.endswith(".py") else []), *target)
        found = (fault["location"] or {}).get("line")
        print(f"{name}: line {found}, {fault['cuda_error']} in {str(fault['kernel'])[:80]}")
        wrong += [fault["suspects"]] if found != marked_line(GPU / name, mark) else []
    require(not wrong, wrong)


def libraries() -> None:
    """It only prints the words of a fault, so that its launches are read."""
    script = GPU / "libraries.py"
    for library in ("cuDNN", "backward", "cuFFT", "CuPy", "JAX", "Triton", "graph", "copy", "profiler"):
        last = fault_of(script, "--", library)["launches"][-1]
        print(f"{library}: {last['kernel'][:60]} at line {last['location']['line']}")
        require(last["location"]["line"] == marked_line(script, f"# {library}"), last)


def cost() -> None:
    """Several processes take turns, since a machine's speed drifts by more than the cost."""
    run = ["run", "-n", "1"]
    arms = {
        "plain": [*run, "--trace", "off"],
        "watch": ["watch", "--stall", "10m"],
        "ring": [*run, "--env", "CUDA_ENABLE_COREDUMP_ON_EXCEPTION=0"],
        "ring and dump": run,
        "blocking": [*run, "--trace", "off", "--env", "CUDA_LAUNCH_BLOCKING=1"],
    }
    turns = [(arm, Path(f"{arm}-{copy}").resolve()) for copy in range(4) for arm in arms]
    workers = []
    for arm, pipe in turns:
        for end in ("in", "out"):
            os.mkfifo(f"{pipe}.{end}")
        command = [
            PROGRAM,
            *arms[arm],
            "--store",
            str(pipe),
            "--",
            "python3",
            str(GPU / "step_time.py"),
            str(pipe),
        ]
        workers.append(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
    with contextlib.ExitStack() as stack:
        orders = [stack.enter_context(open(f"{pipe}.in", "w", buffering=1)) for _, pipe in turns]
        answers = [stack.enter_context(open(f"{pipe}.out")) for _, pipe in turns]
        for batch, rounds in ((2, 30), (96, 4)):
            times: dict[str, list[float]] = {arm: [] for arm in arms}
            for _ in range(rounds):
                for (arm, _), order, answer in zip(turns, orders, answers):
                    print(batch, file=order)
                    times[arm].append(float(answer.readline()))
            # Each process's first turn warms it up.
            medians = {arm: statistics.median(own[4:]) for arm, own in times.items()}
            for arm, median in medians.items():
                print(f"batch {batch}, {arm}: {median:.2f} ms, {median / medians['plain'] - 1:+.1%}")
    require(all(worker.wait() == 0 for worker in workers), "a worker has failed")


if __name__ == "__main__":
    run_parts([cpu, lines, libraries, cost, attention, embedding, index], usual=1)
