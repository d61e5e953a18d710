"""duckdb_daemon.py, mended: the thread is stopped and joined before the interpreter ends."""

import threading
import time

import duckdb

stop = threading.Event()


def poll() -> None:
    db = duckdb.connect()
    while not stop.is_set():
        db.execute("SELECT sum(i) FROM range(2000) t(i)").fetchall()
        stop.wait(0.05)


thread = threading.Thread(target=poll, daemon=True)
thread.start()
time.sleep(0.1)
stop.set()
thread.join()
