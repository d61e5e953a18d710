"""Threads multiply matrices, each with BLAS's own threads beneath it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

with ThreadPoolExecutor(4) as pool:
    corners = pool.map(lambda k: (np.full((200, 200), k) @ np.ones((200, 200)))[0, 0], range(16))
assert sum(corners) == 200 * 120
