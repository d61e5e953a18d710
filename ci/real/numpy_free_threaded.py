"""Threads call np.repeat on one shared array, with no GIL."""

import argparse
import threading
import numpy as np

p = argparse.ArgumentParser()
p.add_argument("--threads", type=int, default=8)
p.add_argument("--rounds", type=int, default=200)
a = p.parse_args()
shared = np.arange(12)
gate = threading.Barrier(a.threads)


def work() -> None:
    gate.wait()
    for _ in range(a.rounds):
        np.repeat(shared, 3, axis=0)[::3]


pool = [threading.Thread(target=work) for _ in range(a.threads)]
for t in pool:
    t.start()
for t in pool:
    t.join()
