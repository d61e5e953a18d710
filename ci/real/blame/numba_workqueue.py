"""Call a parallel compiled function from several threads."""

from concurrent.futures import ThreadPoolExecutor
import numba
import numpy as np


@numba.njit(parallel=True, nogil=True)
def energy(x):
    total = 0.0
    for i in numba.prange(x.size):
        total += np.sin(x[i])
    return total


data = np.ones(2_000_000)
energy(data)
with ThreadPoolExecutor(3) as pool:
    print(sum(pool.map(energy, [data] * 30)))
