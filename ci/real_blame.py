#!/usr/bin/env python3
"""Usage: ci/real_blame.py [NAME...]

Runs real crashes and hangs whose true cause is known, and scores what crashrate says of each: right if it
gives the true cause or the true party, wrong if it gives a false one of either, and silent otherwise. It
exits 1 if an answer is wrong, or if one that was right is lost.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = os.environ.get("CRASHRATE", str(ROOT / "build/bin/crashrate"))


class Truth(NamedTuple):
    """These are model-labelled, from the reports that blame/cases.toml links to."""

    name: str
    party: str  # "user", or the package.
    cause: str = ""  # The kind that would be true, if there is one.
    is_answered: bool = True


KNOWN = [
    Truth("callback-gc", "user", "dead-callback"),
    Truth("numba-oob", "user", "heap-corruption"),
    Truth("numba-recursion", "user", "stack-overflow"),
    Truth("numba-workqueue", "user", is_answered=False),
    Truth("jsonyx-none", "jsonyx", "reference-count"),
    Truth("h5-fork-lock", "h5py", "fork-after-threads"),
    Truth("duck-gil", "duckdb", "deadlock"),
]
# These were collected apart from the rules.
OTHERS = [
    Truth("ctypes-stream", "user"),
    Truth("memmap-samples", "user", is_answered=False),
    Truth("sparse-product", "user", "heap-corruption", is_answered=False),
    Truth("pdfium-page-text", "user", "heap-corruption", is_answered=False),
    Truth("queue-results", "user", "deadlock"),
    Truth("zmq-request", "user", "endless-wait", is_answered=False),
    Truth("ujson-dump", "ujson", is_answered=False),
    Truth("numpy-string-fill", "numpy", "deadlock"),
    Truth("multidict-merge", "multidict", "heap-corruption"),
    Truth("tree-sitter-lines", "tree-sitter", "heap-corruption"),
    Truth("shapely-node", "shapely"),
    Truth("flint-modular", "python-flint", is_answered=False),
    Truth("pandas-read-ids", "pandas", is_answered=False),
    Truth("pydantic-alias", "pydantic-core", "stack-overflow"),
    Truth("pillow-blur", "pillow"),
    Truth("zstd-pool", "zstd", "heap-corruption", is_answered=False),
]


def faults_of(truth: Truth, store: str) -> Any:
    target = f"{ROOT}/ci/real/blame/cases.toml:{truth.name}"
    command = [PROGRAM, "run", target, "--yes", "--store", store, "--json", "-"]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout
    return json.loads(output)["results"][0]["signatures"]


def score(truth: Truth, store: str) -> str:
    faults = faults_of(truth, store)
    causes = {fault["cause"]["kind"] for fault in faults if fault["cause"]}
    blames = [fault["blame"] for fault in faults if fault["blame"]["party"] != "unknown"]
    parties = {blame["package"]["name"] if blame["package"] else "user" for blame in blames}
    if not faults:
        mark = "not seen"
    elif not (causes <= {truth.cause} and parties <= {truth.party}):
        mark = "wrong"
    elif causes or parties:
        mark = "right"
    else:
        mark = "lost" if truth.is_answered else "silent"
    cells = [", ".join(sorted(names)) or "none" for names in (causes, parties)]
    print(truth.name, *cells, mark, sep=" | ", flush=True)
    return mark


def main() -> int:
    marks: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as store:
        for title, truths in (("known to the rules", KNOWN), ("collected apart", OTHERS)):
            chosen = [truth for truth in truths if truth.name in sys.argv[1:] or len(sys.argv) == 1]
            scores = Counter(score(truth, store) for truth in chosen)
            print(f"{title}:", ", ".join(f"{count} {mark}" for mark, count in sorted(scores.items())))
            marks += scores
    return int(marks["wrong"] + marks["lost"] > 0 or marks["right"] + marks["silent"] == 0)


if __name__ == "__main__":
    sys.exit(main())
