#!/usr/bin/env python3
"""Takes a real regression from a green night and a red one to its commit, one report, and the fix.

multidict 6.3.0 began to crash on `add(key=...)` with no value, and 6.8.0 fixed that. The repository is made
of the project's source releases, one commit each, so this needs pip's index and nothing else.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from measuring import PROGRAM, ROOT, crashrate, measure, require, run_parts

GREEN, GUILTY, RED, FIXED = "6.0.4", "6.3.0", "6.7.1", "6.8.0"
RELEASES = [GREEN, "6.0.5", "6.1.0", "6.2.0", GUILTY, "6.3.2", "6.4.4", "6.5.1", "6.6.4", RED, FIXED]

CHECK = """\
import argparse
import json

from multidict import MultiDict


def main():
    parser = argparse.ArgumentParser(description="Bad headers must be refused.")
    parser.add_argument("--config", required=True)
    options = parser.parse_args()
    with open(options.config) as file:
        config = json.load(file)
    headers = MultiDict()
    refused = 0
    for fields in config["headers"]:
        try:
            headers.add(**fields)
        except TypeError:
            refused += 1
    print(len(headers), "added,", refused, "refused")


main()
"""
CASE = 'source = "headers.py"\nargs = ["--config", "headers.json"]\nbuild = "pip install --no-deps ."\n'
NIGHTLY = {
    "cases/headers.toml": CASE,
    "cases/headers.py": CHECK,
    "cases/headers.json": json.dumps({"headers": [{"key": "Accept", "value": "*/*"}, {"key": "Host"}]}),
}


def git(*words: str) -> str:
    identity = ["-c", "user.name=multidict", "-c", "user.email=releases@example.invalid"]
    return subprocess.check_output(["git", *identity, *words], text=True).strip()


def commit_release(version: str, downloads: Path) -> str:
    fetch = ["download", "-q", "--no-deps", "--no-binary", "multidict", "-d", str(downloads)]
    subprocess.run([sys.executable, "-m", "pip", *fetch, f"multidict=={version}"], check=True)
    git("rm", "-rq", "--ignore-unmatch", ".")
    with tarfile.open(downloads / f"multidict-{version}.tar.gz") as archive:
        archive.extractall(downloads)
    made_for_release = shutil.ignore_patterns("*.egg-info", "PKG-INFO")
    shutil.copytree(downloads / f"multidict-{version}", ".", dirs_exist_ok=True, ignore=made_for_release)
    for name, text in {**NIGHTLY, ".gitignore": "/build\n*.egg-info\n/nightly\n/report\n"}.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    git("add", "-A")
    git("commit", "-qm", f"Release {version}")
    return git("rev-parse", "HEAD")


def night(commit: str) -> int:
    git("checkout", "-q", commit)
    git("clean", "-qffdx", "-e", ".crashrate")
    done = measure(ROOT / "ci/nightly", "cases", "--max-rate", "5%")
    print(f"A night at {commit[:10]} exits {done.code} after {done.seconds:.0f} s")
    return done.code


def multidict() -> None:
    here = Path.cwd()
    subprocess.run([sys.executable, "-m", "venv", "venv"], check=True)
    os.environ.update(
        CRASHRATE=PROGRAM, VIRTUAL_ENV=f"{here}/venv", PATH=f"{here}/venv/bin:{os.environ['PATH']}"
    )
    git("init", "-q", "multidict")
    os.chdir("multidict")
    commits = {version: commit_release(version, here / "downloads") for version in RELEASES}
    require([night(commits[GREEN]), night(commits[RED])] == [0, 1], "a green night, and then a red one")

    command = json.loads(Path("nightly/result.json").read_text())["results"][0]["onset"]["command"]
    print("It prints:", *command)
    triage = crashrate(*command[1:], "--yes", "-o", "report")
    require(triage.code == 0 and triage.json()["introduced_in"] == commits[GUILTY], triage.err)
    print(f"Triage takes {triage.seconds:.0f} s.", triage.json()["stages"][-1]["summary"])
    print(Path("report/issue.md").read_text().partition("### Versions")[0])

    for version in (RED, FIXED):
        git("checkout", "-q", commits[version])
        replay = crashrate("replay", "report/bundle.zip", "--here", "--yes")
        require(replay.json()["fixed"] is (version == FIXED), replay.err)
        print(f"At {version}, in {replay.seconds:.0f} s:", replay.err.rpartition("\n\n")[2])


if __name__ == "__main__":
    run_parts([multidict], 1)
