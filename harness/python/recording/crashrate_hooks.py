"""What the hooks into torch and CuPy share."""

from __future__ import annotations

import functools
import os
import sys
import threading
from typing import Any, Callable, Dict

Place = Dict[str, Any]


def call_before(owner: Any, name: str, first: Callable[..., object]) -> None:
    function = getattr(owner, name)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        first(*arguments)
        return function(*arguments, **keywords)

    setattr(owner, name, call)


@functools.lru_cache(maxsize=None)
def is_users(file: str) -> bool:
    is_installed = "/lib/python" in file or "-packages/" in file
    return not is_installed and not file.startswith(("<", os.path.dirname(__file__)))


def users_place(within: str = "") -> Place:
    """It looks no further out than a file whose path ends in `within`."""
    frame: Any = sys._getframe(1)
    while frame is not None:
        if is_users(file := frame.f_code.co_filename):
            return {"file": file, "line": frame.f_lineno}
        if within and file.endswith(within):
            break
        frame = frame.f_back
    return {}


def enter_in_every_thread(mode: Callable[[], Any]) -> None:
    # torch 2.4 frees a mode that only its own stack holds, as it takes that off for a moment.
    held = threading.local()

    def enter(*_: object) -> None:
        held.mode = mode()
        held.mode.__enter__()

    call_before(threading.Thread, "_bootstrap_inner", enter)
    enter()
