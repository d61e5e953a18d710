"""Polls the archive in the background."""

import threading
import time

import duckdb


class Monitor(threading.Thread):
    def __init__(self, period: float) -> None:
        super().__init__(daemon=True)
        self.period = period
        self.rows = 0
        self.ready = threading.Event()

    def run(self) -> None:
        archive = duckdb.connect()
        archive.execute("CREATE TABLE archive AS SELECT i FROM range(2000) t(i)")
        while True:
            self.rows = archive.execute("SELECT count(DISTINCT i) FROM archive").fetchall()[0][0]
            self.ready.set()
            time.sleep(self.period)

    def wait_until_ready(self) -> None:
        self.ready.wait()

    def settle(self, seconds: float) -> None:
        time.sleep(seconds)
