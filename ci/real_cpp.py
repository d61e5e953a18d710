#!/usr/bin/env python3
"""Usage: ci/real_cpp.py [PART...]

Measures the figures of docs/cpp-and-servers.md. `program` needs torch, `peer` C-Vise too, and `cuda` a
GPU, which it faults once.
"""

from __future__ import annotations

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

from measuring import PROGRAM, ROOT, crashrate, measure, require, run_parts

SOURCES = ROOT / "ci/real/cpp"

SUITE = """#include <gtest/gtest.h>
#include <random>
// A model: one test leaves a pointer null, and a later one follows it one time in five.
int value, *shared = &value;
class Cache : public testing::TestWithParam<int> {};
TEST_P(Cache, Works) {
  if (GetParam() == 137) shared = nullptr;
  if (GetParam() == 411 && std::random_device()() % 5 == 0) ++*shared;
}
INSTANTIATE_TEST_SUITE_P(Sizes, Cache, testing::Range(0, 500));
"""


def suite() -> None:
    Path("suite.cpp").write_text(SUITE)
    subprocess.run(["c++", "suite.cpp", "-lgtest", "-lgtest_main", "-o", "suite"], check=True)
    for flags in [], ["--gtest_shuffle"]:
        runs = [crashrate("reduce", "--tests", "--", "./suite", *flags) for _ in range(10)]
        found = [run.json()["minimal"] for run in runs]
        right = found.count(["Sizes/Cache.Works/137", "Sizes/Cache.Works/411"])
        print(f"500 tests {flags}: {right} of 10 right, in at most {max(run.seconds for run in runs):.1f} s")


def program() -> None:
    shutil.copy(SOURCES / "align_images.cpp", ".")
    os.environ["CRASHRATE_CACHE"] = os.path.abspath("cache")
    done = crashrate("reduce", "--yes", "--lines", "align_images.cpp", "-o", "small.cpp")
    require(done.code == 0, done.err)
    text = Path("small.cpp").read_text()
    print(f"{text}150 lines to {len(text.splitlines())}, and {len(text)} bytes, in {done.seconds:.0f} s")


def peer() -> None:
    """C-Vise gets a precompiled header too, and 14 minutes. It only asks for the same signal."""
    shutil.copy(SOURCES / "align_images.cpp", ".")
    torch = measure(sys.executable, "-c", "import torch; print(torch.__path__[0], end='')").out
    compiler = f"c++ -std=c++20 -isystem {torch}/include -isystem {torch}/include/torch/csrc/api/include"
    Path("prelude.h").write_text("#include <torch/torch.h>\n")
    subprocess.run(f"{compiler} prelude.h -o prelude.h.gch", shell=True, check=True)
    Path("test.sh").write_text(
        f"#!/bin/sh\n{compiler} -Werror=return-type -Werror=uninitialized -include {Path.cwd()}/prelude.h "
        f"align_images.cpp -L{torch}/lib -Wl,-rpath,{torch}/lib -ltorch_cpu -lc10 || exit 1\n"
        "timeout 20 ./a.out; test $? = 139\n"
    )
    os.chmod("test.sh", 0o755)
    done = measure(
        "timeout",
        "-s",
        "INT",
        "14m",
        "cvise",
        "-n",
        "2",
        "test.sh",
        "align_images.cpp",
    )
    require("INITIAL PASSES" in done.out + done.err, done.out + done.err)
    text = Path("align_images.cpp").read_text()
    print(f"C-Vise: {len(text.splitlines())} lines and {len(text)} bytes after {done.seconds:.0f} s")


def server() -> None:
    shutil.copytree(SOURCES, ".", dirs_exist_ok=True)
    draw = random.Random(1)
    forms = "/new/{}/64/48", "/crop/{}/0/32", "/blur/{}/2"
    requests = [draw.choice(forms).format(f"photo{draw.randrange(50)}") for _ in range(1000)]
    requests[120], requests[555], requests[903] = "/new/scan/64/48", "/crop/scan/64/64", "/blur/scan/2"
    Path("requests.txt").write_text("\n".join(requests))
    done = crashrate(
        *(
            "reduce",
            "--yes",
            "--items",
            "requests.txt",
            "--environment",
            "server.txt",
            "--env",
            "IMAGES={tmp}",
        ),
        *("--ready", "http://127.0.0.1:{port}/", "--client", "python3 send_requests.py {port} {items}"),
        *("--", "gunicorn", "--workers", "2", "--bind", "127.0.0.1:{port}", "image_server:app"),
    )
    require(done.code == 0, done.err)
    print(f"1,000 requests to {done.json()['minimal']} in {done.seconds:.0f} s")
    os.mkdir("empty")
    require(measure(PROGRAM, "report", "-o", "empty/bundle.zip").code == 0, "no bundle")
    os.chdir("empty")
    replay = measure(PROGRAM, "replay", "--yes", "bundle.zip")
    require("Reproduced" in replay.out, replay.out + replay.err)
    print("Its bundle shows the crash in an empty folder.")


def cuda() -> None:
    shutil.copy(SOURCES / "stray_write.cu", ".")
    done = measure(PROGRAM, "triage", "--yes", "--no-install", "stray_write.cu", "-o", "out")
    issue = Path("out/issue.md").read_text()
    print(done.out, issue)
    line = next(
        at
        for at, text in enumerate(Path("stray_write.cu").read_text().splitlines(), 1)
        if "faults here" in text
    )
    require("scatter" in issue and f"write.cu:{line}," in issue, "the kernel and its line")


if __name__ == "__main__":
    run_parts([suite, program, server, peer, cuda], 3)
