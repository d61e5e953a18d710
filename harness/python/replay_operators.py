"""Usage: python3 replay_operators.py FOLDER fork|stay [MODULE]...

Imports torch and the modules once, and then runs FOLDER/1.py, 2.py and so on as they appear. It answers each
with N.json. With fork, each runs in a child. With stay, they share this process, as long as the GPU works.
"""

from __future__ import annotations

import contextlib
import importlib
import itertools
import json
import os
import runpy
import signal
import sys
import time
from pathlib import Path

import torch

PATIENCE_SECONDS = 60


def answer(script: Path, **fields: object) -> None:
    draft = script.with_suffix(".draft")
    draft.write_text(json.dumps(fields))
    draft.rename(script.with_suffix(".json"))


def attempt(script: Path) -> None:
    signal.alarm(PATIENCE_SECONDS)
    fields = {}
    try:
        runpy.run_path(str(script))
    except Exception as error:
        fields = {"exception": type(error).__name__, "message": str(error).partition("\n")[0]}
    signal.alarm(0)
    answer(script, **fields)


def main() -> None:
    folder, how, *modules = sys.argv[1:]
    for module in modules:
        importlib.import_module(module)
    for number in itertools.count(1):
        script = Path(folder, f"{number}.py")
        while not script.exists():
            time.sleep(0.001)
        if how == "stay":
            attempt(script)
            # Memory that is left over would give a wild access somewhere to land.
            torch.cuda.empty_cache()
        elif (child := os.fork()) == 0:
            with contextlib.suppress(BaseException):
                attempt(script)
            os._exit(0)
        elif os.WIFSIGNALED(status := os.waitpid(child, 0)[1]):
            answer(script, signal=os.WTERMSIG(status))


if __name__ == "__main__":
    main()
