"""The pytest marker `crashrate`, which runs a test alone in fresh processes and fails it on a fault."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import textwrap
from pathlib import Path
from typing import Any, Iterator

import crashrate_tests
import pytest

# A trial notes here why its test was skipped.
SKIP_FILE = "CRASHRATE_SKIP_FILE"
UNEXPECTED, INCONCLUSIVE, NOTHING_RAN, NOT_RUN = 1, 3, 4, 77

# What would make a trial start workers, wait for input, retry, or overwrite the reports of the whole run.
TRIAL_OPTIONS = {
    "numprocesses": 0,
    "dist": "no",
    "tx": [],
    "looponfail": False,
    "usepdb": False,
    "trace": False,
    "reruns": 0,
    "xmlpath": None,
    "htmlpath": None,
    "report_log": None,
    "json_report": False,
    "log_file": os.devnull,
}


def toml_of(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml_of(str(key))} = {toml_of(item)}" for key, item in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(toml_of, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)


def find_program() -> str:
    """pip puts it among this Python's scripts, which need not be on the PATH."""
    folders = [
        sysconfig.get_path("scripts"),
        sysconfig.get_path("scripts", "posix_user"),
        *os.get_exec_path(),
    ]
    program = shutil.which("crashrate", path=os.pathsep.join(folders))
    if program is None:
        pytest.fail("the crashrate program was not found; install the crashrate wheel again", pytrace=False)
    return program


def case_for(item: Any, keys: dict[str, Any], folder: Path) -> dict[str, Any]:
    config = item.config
    own = sorted(keys.keys() & {"command", "source", "directory", "variant"})
    if own:
        pytest.fail(f"the crashrate marker runs the test itself, so it takes no {own[0]}", pytrace=False)

    def beside_test(name: Any) -> str:
        path = os.path.join(os.path.dirname(item.fspath), name)
        return path if os.path.exists(path) else str(name)

    case = dict(keys)
    for key in keys.keys() & {"environment", "stdin", "preload"}:
        value = keys[key]
        case[key] = list(map(beside_test, value)) if isinstance(value, (list, tuple)) else beside_test(value)

    # A test's id may hold what a case takes for a placeholder.
    *options, name = (
        re.sub(r"(?<!\$)\{(trial|seed|tmp)\}", r"{\g<0>}", word)
        for word in [*crashrate_tests.options_of(config), crashrate_tests.name_of(item)]
    )
    options += ["-p", __name__, "--runxfail", "--basetemp={tmp}/pytest"]
    if config.pluginmanager.hasplugin("cacheprovider"):
        options.append("--override-ini=cache_dir={tmp}/cache")
    if getattr(config.option, "cov_source", None):
        options.append("--no-cov")
    variables = case["env"] = {**crashrate_tests.variables_of(config), **keys.get("env", {})}
    python = sys.executable
    if "environment" in keys:
        python = "python3"
        # That environment need not have crashrate.
        for module in (__file__, crashrate_tests.__file__):
            shutil.copy(module, folder)
        inherited = variables.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [inherited, str(folder)]))
    command = [python, "-m", "pytest", *options, name]
    return {**case, "command": command, "directory": config.invocation_params.dir}


def run_trials(item: Any, keys: dict[str, Any], folder: Path) -> tuple[int, str]:
    """Returns the exit code of `crashrate run`, and what it said."""
    case = folder / (re.sub(r"\W+", "-", item.name).strip("-")[:100] + ".toml")
    lines = [f"{toml_of(key)} = {toml_of(value)}\n" for key, value in case_for(item, keys, folder).items()]
    case.write_text("".join(lines), encoding="utf-8")

    def crashrate(*words: str) -> subprocess.CompletedProcess[str]:
        variables = {**os.environ, SKIP_FILE: str(folder / "skipped")}
        # Under GitHub Actions, the result is pytest's to announce.
        variables.pop("GITHUB_STEP_SUMMARY", None)
        return subprocess.run(
            [find_program(), *words, "--store", str(folder / "store")],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=variables,
            encoding="utf-8",
            errors="replace",
        )

    ran = crashrate("run", str(case), "--yes", "--json", str(folder / "result.json"))
    # The first line only names the test.
    text = textwrap.dedent(ran.stdout.partition("\n")[2]) or re.sub(
        re.escape(str(case)) + r":\d+", "the marker", ran.stderr
    )
    if ran.returncode == 1:
        result = json.loads((folder / "result.json").read_text(encoding="utf-8"))["results"][0]
        failed = [one["first_trial"] for one in result["failures"] if one["outcome"] == "failed"]
        if failed:
            text += "\n" + crashrate("show", "--trial", str(failed[0])).stdout
    if "ERROR: not found: " in text:
        text += "\nA fresh process has no test with this id. Give its parameters ids that do not change."
    return ran.returncode, text


def skip_test(reason: str) -> None:
    skipped = pytest.skip.Exception(reason)
    # Otherwise pytest would name this file as the place.
    skipped._use_item_location = True
    raise skipped


def run_marked_test(item: Any, marker: Any) -> None:
    if marker.args:
        pytest.fail("the crashrate marker takes only keywords, such as trials=30", pytrace=False)
    with contextlib.ExitStack() as cleanup:
        folder = Path(tempfile.mkdtemp(prefix="crashrate-pytest-"))
        cleanup.callback(shutil.rmtree, folder)
        code, text = run_trials(item, marker.kwargs, folder)
        if code == UNEXPECTED:
            # The store is the evidence.
            cleanup.pop_all()
            text += f"\nFor a report: crashrate report --store {shlex.quote(str(folder / 'store'))}"
        elif (folder / "skipped").exists():
            skip_test((folder / "skipped").read_text(encoding="utf-8"))
        elif code == INCONCLUSIVE or (code == NOTHING_RAN and (folder / "result.json").exists()):
            skip_test(" ".join(text.split()))
    if code != 0:
        pytest.fail(text, pytrace=False)
    item.add_report_section("call", "crashrate", text)


class Trial:
    """The plugin's part within a trial, where a test that is skipped must not count as a pass."""

    def __init__(self, skip_file: str) -> None:
        self.skip_file = Path(skip_file)
        self.was_skipped = False
        self.has_failed = False

    def pytest_runtest_logreport(self, report: Any) -> None:
        self.has_failed |= report.failed
        # A subtest's report has a context, and the test goes on after it.
        if report.skipped and not hasattr(report, "context"):
            self.was_skipped = True
            self.skip_file.write_text(report.longrepr[2].replace("Skipped: ", "", 1), encoding="utf-8")

    def pytest_sessionfinish(self, session: Any) -> None:
        if self.was_skipped and not self.has_failed:
            session.exitstatus = NOT_RUN


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: Any) -> Iterator[None]:
    if SKIP_FILE in os.environ:
        vars(config.option).update(TRIAL_OPTIONS)
        config.pluginmanager.register(Trial(os.environ.pop(SKIP_FILE)))
    yield


def pytest_configure(config: Any) -> None:
    config.addinivalue_line(
        "markers",
        "crashrate(trials=30, max_rate=None, ...): run the test alone in fresh processes, and fail on a crash"
        " or a hang. The keywords are those of a case file.",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: Any) -> None:
    marker = item.get_closest_marker("crashrate")
    # Within any trial, the test simply runs.
    if marker is not None and "CRASHRATE_TRIAL" not in os.environ:
        # Its fixtures belong to the trials, as they may be what crashes.
        item.setup = item.teardown = lambda: None
        item.runtest = lambda: run_marked_test(item, marker)
