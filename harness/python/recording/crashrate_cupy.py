"""Tells the recorder of launches of each block that CuPy's pool hands out or takes back."""

from __future__ import annotations

import ctypes
from typing import Any

import cupy
from crashrate_hooks import enter_in_every_thread

# A program may start another without the recorder.
note_block: Any = getattr(ctypes.CDLL(None), "crashrate_note_block", lambda *_: None)
note_block.argtypes, note_block.restype = [ctypes.c_size_t, ctypes.c_long, ctypes.c_size_t], None


class Noting(cupy.cuda.MemoryHook):
    name = "crashrate"

    def malloc_postprocess(self, **block: Any) -> None:
        if block["mem_ptr"]:
            note_block(block["mem_ptr"], block["mem_size"], cupy.cuda.get_current_stream().ptr)

    def free_postprocess(self, **block: Any) -> None:
        note_block(block["mem_ptr"], 0, 0)


def begin() -> None:
    enter_in_every_thread(Noting)
