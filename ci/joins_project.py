"""Makes a small project from a seed, with a planted truth: one commit brings a model of a null pointer."""

from __future__ import annotations

import json
import random
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

LIBRARY = """\
#include "width.h"

static int widths[] = {{WIDTH, 2, 3}};

static int* find_width(int column) {{
  {lookup}
}}

int measure_cell(int column) {{
  return *find_width(column); /* the planted line */
}}
"""
SOUND = "return &widths[column % 3];"
FAULTY = "return column < 3 ? &widths[column] : 0;"
FIXED = "return &widths[column < 3 ? column : 2];"

PACKAGE = """\
import ctypes, os
_library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libtabular.so"))
def measure(column):
    return _library.measure_cell(column)
"""

PROGRAM = """\
#include <stdio.h>
#include <stdlib.h>
int measure_cell(int column);
int main(int count, char** words) {
  int column = 0, every = atoi(words[2]);
  if (count < 3 || fscanf(fopen(words[1], "r"), "{\\"column\\": %d", &column) != 1) return 2;
  return measure_cell(every == 1 || atol(getenv("CRASHRATE_SEED")) % every == 0 ? column : 0) < 0;
}
"""

SCRIPT = """\
import argparse, json, os
{setup}import tabular

def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--config")
    options = parser.parse_args()
    with open(options.config) as file:
        config = json.load(file)
    print("measuring", config["label"])
    if {condition}:
        tabular.measure(config["column"])

main()
"""

SUITE = """\
import os
import tabular

def test_first():
    assert tabular.measure(0) > 0

def test_far():
    if {condition}:
        tabular.measure(7)
"""

PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'

# It needs no package, so pip can build with it anywhere.
BACKEND = """\
import subprocess, zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    subprocess.check_call(["sh", "build.sh", "built"])
    name, info = "tabular-1.0-py3-none-any.whl", "tabular-1.0.dist-info/"
    with zipfile.ZipFile(folder + "/" + name, "w") as wheel:
        for file in ("__init__.py", "libtabular.so"):
            wheel.write("built/tabular/" + file, "tabular/" + file)
        wheel.writestr(info + "METADATA", "Metadata-Version: 2.1\\nName: tabular\\nVersion: 1.0\\n")
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(info + "RECORD", "")
    return name
"""

CONDITIONS = {
    "always": "True",
    "hash": 'hash("cell") % 3 == 0',
    "seed": 'int(os.environ.get("CRASHRATE_SEED", 1)) % 3 == 0',
}


@dataclass
class Shape:
    """All the ways in which projects differ."""

    workload: str
    chance: str
    case: str
    layout: str
    install: str
    history: str
    clone: str
    repro: str
    name: str
    saved: str

    @staticmethod
    def drawn(dice: random.Random, has_pytest: bool) -> Shape:
        workload = dice.choice(["script", "script", "program", "pytest" if has_pytest else "script"])
        is_program = workload == "program"
        return Shape(
            workload=workload,
            chance=dice.choice(["always", "always", "seed", "seed" if is_program else "hash"]),
            case=dice.choice(["flags", "top", "folder", "folder-with-directory"]),
            layout=dice.choice([".", "src"]),
            install="in-place" if is_program else dice.choice(["in-place"] * 3 + ["copy", "editable", "pip"]),
            history=dice.choice(["straight", "merge", "broken-commit", "submodule"]),
            clone=dice.choice(["whole", "whole", "partial"]),
            repro=dice.choice(["committed", "late", "untracked", "staged"]),
            name=dice.choice(["tabular", "my project", "run {seed}", "täbular"]),
            saved=dice.choice(["plain", "plain", "crlf"]),
        )


@dataclass
class Project:
    shape: Shape
    root: Path
    variables: dict[str, str]
    dice: random.Random
    reads_own_checkout: bool = False  # The repro names the user's folder, so no commit is really tested.
    good: str = ""
    guilty: str = ""
    bad: str = ""
    repro_files: dict[str, str] = field(default_factory=dict)

    @property
    def top(self) -> Path:
        return self.root / self.shape.name

    def git(self, *words: object, folder: Path | None = None) -> str:
        command = ["git", "-C", str(folder or self.top), *map(str, words)]
        done = subprocess.run(command, env=self.variables, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{command}: {done.stderr}")
        return done.stdout.strip()

    def write(self, files: dict[str, str], folder: Path | None = None) -> None:
        for name, text in files.items():
            file = (folder or self.top) / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text.encode())

    def commit(self, subject: str, files: dict[str, str], folder: Path | None = None) -> str:
        self.write(files, folder)
        self.git("add", "--", *files, folder=folder)
        self.git("commit", "-qm", subject, "--", *files, folder=folder)
        return self.git("rev-parse", "HEAD", folder=folder)

    @property
    def build(self) -> str:
        return {"copy": "sh build.sh built", "pip": "pip install -q ."}.get(self.shape.install, "sh build.sh")

    def sources(self) -> dict[str, str]:
        package = f"{self.shape.layout}/tabular"
        include = "-Ivendor/widths" if self.shape.history == "submodule" else "-Iinclude"
        compile_it = f"cc -g {include} native/cells.c"
        script = f'set -e\nout=${{1:-{self.shape.layout}}}/tabular\nmkdir -p "$out" bin\n'
        script += f'[ -z "$1" ] || cp {package}/__init__.py "$out"\n'
        if self.shape.workload == "program":
            script += f"{compile_it} native/main.c -o bin/tabular\n"
        else:
            script += f'{compile_it} -shared -fPIC -o "$out/libtabular.so"\n'
        return {
            "native/cells.c": LIBRARY.format(lookup=SOUND),
            "native/main.c": PROGRAM,
            "include/width.h": "#define WIDTH 1\n",
            f"{package}/__init__.py": PACKAGE,
            "build.sh": script,
            "backend.py": BACKEND,
            "pyproject.toml": PYPROJECT,
            "config/run.json": '{"column": 7, "label": "wide"}\n',
            "notes/customers.txt": "PRIVATE-NOTE\n",
            ".gitignore": "*.so\n/bin\n/built\n__pycache__\n.pytest_cache\n",
        }

    def workload(self, up: str) -> tuple[str | None, list[str]]:
        """Its source, if it has one, and its other words. `up` leads to the top."""
        if self.shape.workload == "script":
            return up + "repro/measure.py", ["--config", up + "config/run.json"]
        if self.shape.workload == "pytest":
            return None, [
                "python3",
                "-m",
                "pytest",
                "-q",
                "-p",
                "no:cacheprovider",
                up + "repro/test_cells.py",
            ]
        return None, [
            up + "bin/tabular",
            up + "config/run.json",
            "1" if self.shape.chance == "always" else "3",
        ]

    def module_folder(self) -> str | None:
        if self.shape.workload == "program":
            return None
        return {"in-place": self.shape.layout, "copy": "built"}.get(self.shape.install)

    def case_file(self) -> dict[str, str]:
        if self.shape.case == "flags":
            return {}
        up = "" if self.shape.case == "top" else "../"
        source, words = self.workload(up)
        keys: dict[str, object] = {"source": source, "args": words} if source else {"command": words}
        keys["build"] = self.build
        if self.shape.case == "folder-with-directory":
            keys["directory"] = ".."
        if self.module_folder():
            keys["env.PYTHONPATH"] = f"{{case_dir}}/{up}{self.module_folder()}"
        text = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        return {"cells.toml" if up == "" else "cases/cells.toml": text}

    def target(self) -> tuple[list[str], list[str]]:
        """What goes before the other flags, and what goes last."""
        if self.shape.case != "flags":
            return list(self.case_file()), []
        source, words = self.workload("./")
        flags = ["--env", f"PYTHONPATH={{}}/{self.module_folder()}"] if self.module_folder() else []
        return [*([source] if source else []), "--build", self.build, *flags], ["--", *words]

    def repro(self) -> dict[str, str]:
        condition = CONDITIONS[self.shape.chance]
        own = str(self.top / (self.module_folder() or "."))
        setup = f"import sys; sys.path.insert(0, {own!r})\n" if self.reads_own_checkout else ""
        files = {
            "script": {"repro/measure.py": SCRIPT.format(condition=condition, setup=setup)},
            "pytest": {"repro/test_cells.py": SUITE.format(condition=condition)},
        }.get(self.shape.workload, {})
        files.update(self.case_file())
        if self.shape.saved == "crlf":
            return {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in files.items()}
        return files

    def add_commits(self, origin: Path, most: int) -> None:
        for _ in range(self.dice.randint(1, most)):
            number = self.dice.getrandbits(32)
            self.commit(f"Note {number}", {f"docs/{number}.md": "A note.\n"}, origin)

    def make_history(self, origin: Path) -> None:
        self.git("init", "-qb", "main", origin, folder=self.root)
        early = self.repro_files if self.shape.repro == "committed" else {}
        if self.shape.repro == "staged":
            early = {name: "raise SystemExit(0)\n" for name in self.repro_files if name.endswith(".py")}
        self.good = self.commit("Start", {**self.sources(), **early}, origin)
        if self.shape.history == "submodule":
            vendor = self.root / "widths"
            self.git("init", "-qb", "main", vendor, folder=self.root)
            self.commit("Start", {"width.h": "#define WIDTH 1\n"}, vendor)
            self.git("submodule", "add", "-q", vendor, "vendor/widths", folder=origin)
            self.git("commit", "-qm", "Add widths", folder=origin)
            self.good = self.git("rev-parse", "HEAD", folder=origin)
        self.add_commits(origin, 3)
        if self.shape.history == "broken-commit":
            self.commit("Break the build", {"include/width.h": "#error\n"}, origin)
            self.commit("Mend the build", {"include/width.h": "#define WIDTH 1\n"}, origin)
        if self.shape.history == "merge":
            self.git("checkout", "-qb", "side", folder=origin)
            self.add_commits(origin, 2)
        faulty = {"native/cells.c": LIBRARY.format(lookup=FAULTY)}
        self.guilty = self.commit("Stop wrapping columns", faulty, origin)
        self.add_commits(origin, 3)
        if self.shape.history == "merge":
            self.git("checkout", "-q", "main", folder=origin)
            self.add_commits(origin, 2)
            self.git("merge", "-q", "--no-ff", "-m", "Merge side", "side", folder=origin)
        if self.shape.history == "submodule":
            self.git("mv", "vendor/widths", "vendor/moved", folder=origin)
            self.write(
                {"build.sh": self.sources()["build.sh"].replace("vendor/widths", "vendor/moved")}, origin
            )
            self.git("commit", "-qam", "Move widths", folder=origin)
        if self.shape.repro == "late" and self.repro_files:
            self.commit("Add a repro", self.repro_files, origin)
        self.bad = self.git("rev-parse", "HEAD", folder=origin)

    def make(self) -> None:
        self.repro_files = self.repro()
        origin = self.root / "origin"
        self.make_history(origin)
        self.git("config", "uploadpack.allowFilter", "true", folder=origin)
        partial = ["--filter=blob:none"] if self.shape.clone == "partial" else []
        self.git("clone", "-q", "--recurse-submodules", *partial, origin.as_uri(), self.top, folder=self.root)
        self.check_out(self.bad)

    def check_out(self, commit: str) -> None:
        """With the repro as the user has it."""
        self.git("checkout", "-qf", "--detach", commit)
        self.git("clean", "-qffd")
        if self.shape.history == "submodule":
            self.git("submodule", "update", "-q", "--init", "--force")
        self.write(self.repro_files)
        if self.shape.repro == "staged" and self.repro_files:
            self.git("add", "--", *self.repro_files)

    def install_as_editable(self, site: Path) -> None:
        """As `pip install -e` would."""
        address = {"url": self.top.as_uri(), "dir_info": {"editable": True}}
        info = "tabular-1.0.dist-info/"
        files = {
            "tabular.pth": f"{self.top / self.shape.layout}\n",
            info + "METADATA": "Metadata-Version: 2.1\nName: tabular\nVersion: 1.0\n",
            info + "direct_url.json": json.dumps(address),
        }
        self.write(files, site)

    def fix(self) -> None:
        self.commit("Clamp columns", {"native/cells.c": LIBRARY.format(lookup=FIXED)})
