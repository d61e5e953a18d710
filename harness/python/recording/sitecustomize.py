"""Python imports this as it starts. It has operators recorded once the program has imported torch."""

from __future__ import annotations

import importlib
import importlib.util
import os
import runpy
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

HERE = os.path.dirname(__file__)


class TorchFinder:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "torch":
            return None
        # A program may look for torch long before it imports it.
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        sys.meta_path.insert(0, self)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_record(module: ModuleType) -> None:
            execute(module)
            sys.path.append(HERE)
            importlib.import_module("crashrate_modes").begin()
            sys.path.remove(HERE)

        spec.loader.exec_module = execute_and_record  # type: ignore[method-assign]
        return spec


sys.path.remove(HERE)
sys.meta_path.insert(0, TorchFinder())
# This has taken the place of the environment's own.
hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
if hidden is not None and hidden.origin is not None:
    runpy.run_path(hidden.origin)
