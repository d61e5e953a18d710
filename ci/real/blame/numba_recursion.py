"""Call a compiled function that calls itself."""

import numba
import numpy as np


@numba.njit
def depth(parent, i):
    if parent[i] < 0:
        return 0.0
    return np.sqrt(depth(parent, parent[i]) + 1.0)


print(depth(np.array([1, 2, 0]), 0))
