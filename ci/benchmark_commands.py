#!/usr/bin/env python3
"""Usage: ci/benchmark_commands.py [running] [searching] [explaining] [reading]

Times each command on a small input and on one ten times as large, beside a peer that does the nearest job,
and prints rows for docs/performance.md. The crashes are models. It needs cc, gdb, git and pytest.
"""

from __future__ import annotations

import shutil
import sqlite3
import sys
from pathlib import Path
from typing import Callable, Sequence

from measuring import PROGRAM, ROOT, crashrate, measure, require, run_parts

Command = Callable[[int], Sequence[object]]

THREADS = """
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
static void* rest(void* none) { pause(); return none; }
int main(int count, char** words) {
  pthread_t thread;
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 1 << 18);
  for (int left = atoi(words[count - 1]); left > 0; --left) pthread_create(&thread, &small, rest, 0);
  return *(volatile int*)0;
}
"""


def row(name: str, small: int, unit: str, ours: Command, peer: tuple[str, Command] | None = None) -> None:
    """Each command is made just before it runs, and gets the size of its input."""
    runs = [measure(*ours(size)) for size in (small, 10 * small)]
    require(all(run.code in (0, 1, 139) for run in runs), runs)
    beside = f"{peer[0]}: {measure(*peer[1](10 * small)).seconds:.2f} s" if peer else ""
    times = " | ".join(f"{run.seconds:.2f} s" for run in runs)
    print(f"| {name} | {small:,} {unit} | {times} | {beside} |", flush=True)


def ours(*words: object) -> list[object]:
    return [PROGRAM, *words]


def repeated(times: int, *command: object) -> list[object]:
    return ["sh", "-c", f'seq {times} | xargs -I{{}} "$@"', "sh", *command]


def running() -> None:
    bare = ("`xargs`", lambda n: repeated(n, "true"))
    row("`run`", 500, "empty trials", lambda n: ours("run", "-n", n, "--", "true"), bare)
    python = (sys.executable, "-c", "pass")
    row(
        "`run`",
        30,
        "starts of Python",
        lambda n: ours("run", "-n", n, "--", *python),
        ("`xargs`", lambda n: repeated(n, *python)),
    )
    row(
        "`resume --more`",
        500,
        "empty trials",
        lambda n: (crashrate("run", "-n", 1, "--", "true"), ours("resume", "--more", n))[1],
        bare,
    )
    require(crashrate("report", "-o", "b.zip").code == 0, "no bundle")
    row(
        "`replay`, fenced",
        50,
        "empty trials",
        lambda n: ours("replay", "b.zip", "--here", "--yes", "-n", n),
        bare,
    )
    row(
        "`watch`",
        1_000_000,
        "lines of output",
        lambda n: ours("watch", "--", "seq", n),
        ("through `cat`", lambda n: ["sh", "-c", f"seq {n} | cat"]),
    )

    Path("crashrate").symlink_to(PROGRAM)
    shutil.copy(ROOT / "harness/python/pytest_crashrate.py", "conftest.py")
    shutil.copy(ROOT / "harness/python/crashrate_tests.py", ".")

    def pytest(trials: int) -> list[object]:
        mark = f"@pytest.mark.crashrate(trials={trials})\n" if trials else ""
        Path("test_a.py").write_text(f"import pytest\n{mark}def test_a(): pass\n")
        return ["sh", "-c", 'PATH=$PWD:$PATH exec "$@"', "sh", sys.executable, "-m", "pytest", "-q"]

    row("the pytest marker", 5, "trials", pytest, ("`xargs pytest`", lambda n: repeated(n, *pytest(0))))


def searching() -> None:
    def one_in(n: int) -> str:
        return f"[ $(({{trial}} % {n})) != 0 ] || kill -SEGV $$"

    row(
        "`compare`",
        20,
        "trials to a fault",
        lambda n: ours("compare", "-n", 5000, "-a", f"sh -c '{one_in(n)}'", "-b", "true"),
    )

    def versions(n: int) -> list[object]:
        values = ",".join(map(str, range(n)))
        return ours("bisect", "--values", values, "--", "sh", "-c", f"[ {{}} -lt {n // 3} ] || kill -SEGV $$")

    row("`bisect --values`", 25, "versions", versions)

    def history(n: int) -> Path:
        folder = Path(f"history-{n}").resolve()
        commits = f"""git init -q {folder} && cd {folder} && for i in $(seq {n}); do echo $i > n; git add n
            git -c user.name=a -c user.email=a@example.org commit -qm $i; done; git tag first HEAD~{n - 1}"""
        require(folder.exists() or measure("sh", "-c", commits).code == 0, commits)
        return folder

    def is_early(n: int) -> str:
        return f"[ $(cat n) -lt {n // 3} ]"

    row(
        "`bisect --git`",
        50,
        "commits",
        lambda n: [
            "env",
            "-C",
            history(n),
            *ours(
                "bisect", "--yes", "--git", "first..HEAD", "--", "sh", "-c", is_early(n) + " || kill -SEGV $$"
            ),
        ],
        (
            "`git bisect run`, which tries each once",
            lambda n: [
                "env",
                "-C",
                history(n),
                "sh",
                "-c",
                f"git bisect start HEAD first && git bisect run sh -c '{is_early(n)}'",
            ],
        ),
    )

    def items(n: int) -> list[object]:
        Path("list").write_text("".join(f"item{index}\n" for index in range(n)))
        test = f'case " $* " in *" item7 "*" item{n // 2} "*) kill -SEGV $$; esac'
        return ours("reduce", "--items", "list", "--", "sh", "-c", test, "sh", "{items}")

    row("`reduce --items`", 200, "items", items)

    def script(n: int) -> str:
        lines = [f"value_{index} = {index}" for index in range(n)]
        lines[n // 3 : n // 3] = ["import ctypes"]
        lines[n // 2 : n // 2] = ["ctypes.string_at(value_0)"]
        Path(f"job_{n}.py").write_text("\n".join([*lines, ""]))
        return f"job_{n}.py"

    row("`reduce --lines`", 100, "statements", lambda n: ours("reduce", "--lines", script(n)))
    row("`triage`", 100, "statements", lambda n: ours("triage", "--yes", "--no-install", script(n)))

    def suite(n: int) -> list[object]:
        tests = [f"def test_{index}(): pass" for index in range(n)]
        tests[n // 2] = "def test_crash(): ctypes.string_at(0)"
        Path("test_a.py").write_text("\n".join(["import ctypes", *tests, ""]))
        return ours("reduce", "--tests", "--", sys.executable, "-m", "pytest", "-q", "test_a.py")

    row("`reduce --tests`", 100, "tests", suite)
    row("`provoke`", 200, "trials", lambda n: ours("provoke", "-n", n, "--", "true"))


def explaining() -> None:
    Path("threads.c").write_text(THREADS)
    require(measure("cc", "threads.c", "-pthread", "-o", "threads").code == 0, "cc")
    gdb = ["gdb", "-batch", "-iex", "set debuginfod enabled off"]
    stacks = ["-ex", "thread apply all bt"]
    row(
        "`run`, one crash",
        20,
        "threads",
        lambda n: ours("run", "-n", 1, "--", "./threads", n),
        ("gdb", lambda n: [*gdb, "-ex", "run", *stacks, "--args", "./threads", n]),
    )

    def core(n: int) -> str:
        measure(*gdb, "-ex", "run", "-ex", f"gcore core-{n}", "--args", "./threads", n)
        return f"core-{n}"

    row(
        "`inspect CORE`",
        20,
        "threads",
        lambda n: ours("inspect", core(n)),
        ("gdb", lambda n: [*gdb, *stacks, "./threads", core(n)]),
    )

    def log(n: int) -> str:
        with open("job.log", "w") as file:
            file.writelines(f"step {step} loss {1 / (step + 1):.6f}\n" for step in range(n))
            file.write(
                "Fatal Python error: Segmentation fault\n\nCurrent thread 0x1 (most recent call first):\n"
            )
            file.write('  File "train.py", line 7 in <module>\n')
        return "job.log"

    row(
        "`inspect LOG`",
        300_000,
        "lines",
        lambda n: ours("inspect", log(n)),
        ("`grep -ciE` for three words", lambda n: ["grep", "-ciE", "error|fault|abort", log(n)]),
    )


def grow_store(store: str, thousands: int) -> None:
    """A real run of 1,000 trials, one in ten a crash, with its rows repeated."""
    crashrate(
        "run", "--store", store, "-n", 1000, "--", "sh", "-c", "[ $(({trial} % 10)) != 0 ] || kill -SEGV $$"
    )
    database = sqlite3.connect(f"{store}/store.db")
    for table in ("trials", "details"):
        database.execute(f"CREATE TEMP TABLE more_{table} AS SELECT * FROM {table}")
        for _ in range(thousands - 1):
            database.execute(f"UPDATE more_{table} SET number = number + 1000")
            database.execute(f"INSERT INTO {table} SELECT * FROM more_{table}")
    database.commit()
    database.close()
    require(crashrate("show", "--store", store).result()["trials"] == 1000 * thousands, store)


def reading() -> None:
    def on_store(*words: str) -> Command:
        return lambda n: ours(*words, "--store", f"store-{n}")

    for thousands in (100, 1000):
        grow_store(f"store-{1000 * thousands}", thousands)
    for command in ("show", "history -o x.html", "report", "report -o x.zip"):
        row(f"`{command}`", 100_000, "trials", on_store(*command.split()))
    row(
        "`merge`",
        100_000,
        "trials",
        lambda n: ours("merge", f"store-{n}", "--store", f"merged-{n}"),
        ("`cp -r`", lambda n: ["cp", "-r", f"store-{n}", "copy"]),
    )
    row("`prune`", 100_000, "trials", on_store("prune", "--keep", "0", "--yes"))

    def cases(n: int) -> list[object]:
        Path("cases").mkdir(exist_ok=True)
        for index in range(n):
            Path(f"cases/case-{index}.toml").write_text('command = ["true"]\n')
        return ours("list", "cases")

    row("`list`", 100, "cases", cases)
    row("`stats`", 1_000_000, "trials", lambda n: ours("stats", n // 10, n))
    for command in ("doctor", "cache", "manual"):
        print(f"| `{command}` | | {measure(PROGRAM, command).seconds:.2f} s | | |")


if __name__ == "__main__":
    run_parts([running, searching, explaining, reading], usual=4)
