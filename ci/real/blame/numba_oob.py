"""Count labels in a compiled loop."""

import numba
import numpy as np


@numba.njit
def histogram(labels, n):
    counts = np.zeros(n)
    for k in labels:
        counts[k] += 1
    return counts


print(histogram(np.array([0, 1, 2, 2**40]), 3))
