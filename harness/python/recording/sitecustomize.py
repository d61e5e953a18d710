"""Python imports this as it starts. It hooks into torch or CuPy, once the program has imported that."""

from __future__ import annotations

import importlib
import importlib.util
import io
import os
import runpy
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

HERE = os.path.dirname(__file__)


class Finder:
    def __init__(self, package: str, hook: str) -> None:
        self.package, self.hook = package, hook

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != self.package:
            return None
        # A program may look for it long before it imports it.
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        sys.meta_path.insert(0, self)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_hook(module: ModuleType) -> None:
            execute(module)
            sys.path.append(HERE)
            importlib.import_module(self.hook).begin()
            sys.path.remove(HERE)

        spec.loader.exec_module = execute_and_hook  # type: ignore[method-assign]
        return spec


sys.path.remove(HERE)
if "CRASHRATE_OPERATORS" in os.environ:
    sys.meta_path.insert(0, Finder("torch", "crashrate_modes"))
if "CRASHRATE_CHECK_NAN" in os.environ:
    sys.meta_path.insert(0, Finder("torch", "crashrate_nan"))
if any(lever in os.environ.get("CRASHRATE_PROVOKE", "") for lever in ("late-stream", "gpu-poison")):
    sys.meta_path.insert(0, Finder("cupy", "crashrate_cupy"))
# Otherwise the lines of several ranks run into each other, with a buffer and without one.
if "CRASHRATE_WHOLE_LINES" in os.environ:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(line_buffering=True, write_through=False)
# This has taken the place of the environment's own.
hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
if hidden is not None and hidden.origin is not None:
    runpy.run_path(hidden.origin)
