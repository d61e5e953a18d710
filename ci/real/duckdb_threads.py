"""A pool of threads shares a few connections, so two sometimes use the same one."""

import argparse
import contextlib
from concurrent.futures import ThreadPoolExecutor
import duckdb

p = argparse.ArgumentParser()
p.add_argument("--queries", type=int, default=200)
a = p.parse_args()
links = [duckdb.connect() for _ in range(8)]


def ask(k: int) -> None:
    with contextlib.suppress(Exception):
        links[k % len(links)].execute("SELECT 7").fetchall()


with ThreadPoolExecutor(8) as pool:
    list(pool.map(ask, range(a.queries)))
