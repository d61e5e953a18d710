"""The pytest plugin of `crashrate reduce --tests`.

With CRASHRATE_TEST_LOGS, each process notes what it collects and runs. With CRASHRATE_TEST_LIST, pytest
runs exactly that list. A test is named as on the command line, and a bare file is only collected.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import shlex
from typing import Any, Iterator

import pytest


def without_paths(config: Any, words: list[str]) -> list[str]:
    """Only pytest's parser can tell a path from an option's value."""
    paths = set(config.option.file_or_dir or [])
    options: list[str] = []
    # pytest has argparse put the lines of a file in place of @FILE.
    reader = argparse.ArgumentParser(prefix_chars="\0", fromfile_prefix_chars="@", add_help=False)
    reader.add_argument("words", nargs=argparse.REMAINDER)
    for word in reader.parse_args(words).words if getattr(pytest, "version_tuple", ()) >= (8, 2) else words:
        if word not in paths or not config._parser.parse_known_args([*options, word]).file_or_dir:
            options.append(word)
    return options


def options_of(config: Any) -> list[str]:
    """Those of the command line, and what keeps the project's addopts from naming more tests."""
    added = without_paths(config, config.getini("addopts"))
    override = ["-o", "addopts=" + shlex.join(added)] if added != config.getini("addopts") else []
    return without_paths(config, list(map(str, config.invocation_params.args))) + override


def variables_of(config: Any) -> dict[str, str]:
    """What keeps the caller's variables from naming more tests."""
    added = shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
    options = without_paths(config, added)
    return {"PYTEST_ADDOPTS": shlex.join(options)} if options != added else {}


def name_of(node: Any) -> str:
    path, start = str(getattr(node, "path", None) or node.fspath), node.config.invocation_params.dir
    # No path leads anywhere else from a trial's private folder.
    if str(start) != os.environ.get("CRASHRATE_TMP"):
        path = os.path.relpath(path, start)
    # Not its id, to which xdist may add a group.
    inside = itertools.takewhile(lambda part: not isinstance(part, pytest.File), node.listchain()[::-1])
    return "::".join([path, *reversed([part.name for part in inside])])


class Recorder:
    def __init__(self, config: Any, folder: str) -> None:
        self.file = os.path.join(folder, f"{os.environ['CRASHRATE_TRIAL']}-{os.getpid()}")
        in_order = ["-n0"] if hasattr(config, "workerinput") else []
        if hasattr(config.option, "randomly_reorganize"):
            in_order.append("--randomly-dont-reorganize")
        if getattr(config.option, "random_order_enabled", False):
            in_order.append("--random-order-bucket=none")
        # pytest takes the ids that it deselects from its root.
        root = os.path.relpath(config.invocation_params.dir, config.rootdir)
        self.note(
            options=options_of(config) + in_order,
            folder=root,
            root=str(config.rootdir),
            variables=variables_of(config),
        )

    def note(self, **fields: Any) -> None:
        with open(self.file, "a", encoding="utf-8") as log:
            log.write(json.dumps(fields) + "\n")

    def pytest_collectstart(self, collector: Any) -> None:
        if isinstance(collector, pytest.File) and not isinstance(collector, pytest.Package):
            self.note(file=name_of(collector))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        self.note(test=name_of(item))
        yield

    def pytest_unconfigure(self) -> None:
        self.note(ended=True)


class Chooser:
    def __init__(self, config: Any, file: str) -> None:
        with open(file, encoding="utf-8") as names:
            self.names = names.read().split("\n")[:-1]
        config.args[:] = dict.fromkeys(name.partition("::")[0] for name in self.names)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Iterator[None]:
        yield
        by_name = {name_of(item): item for item in items}
        items[:] = [by_name[name] for name in self.names if name in by_name]


def pytest_configure(config: Any) -> None:
    if "CRASHRATE_TEST_LIST" in os.environ:
        config.pluginmanager.register(Chooser(config, os.environ["CRASHRATE_TEST_LIST"]))
    elif "CRASHRATE_TEST_LOGS" in os.environ:
        config.pluginmanager.register(Recorder(config, os.environ["CRASHRATE_TEST_LOGS"]))
