"""Threads query one database, each through a cursor of its own."""

from concurrent.futures import ThreadPoolExecutor

import duckdb

with duckdb.connect() as database:
    cursors = [database.cursor() for _ in range(8)]
    with ThreadPoolExecutor(4) as pool:
        sums = list(
            pool.map(lambda one: one.execute("SELECT sum(i) FROM range(1000) t(i)").fetchall(), cursors)
        )
assert sums == [[(499500,)]] * 8
