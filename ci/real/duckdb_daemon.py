"""A daemon thread still uses a connection when the interpreter ends."""

import threading
import time
import duckdb


def poll() -> None:
    db = duckdb.connect()
    while True:
        db.execute("SELECT sum(i) FROM range(2000) t(i)").fetchall()
        time.sleep(0.05)


threading.Thread(target=poll, daemon=True).start()
time.sleep(0.1)
