"""Take a window of samples from a memory-mapped file and average it."""

import tempfile

import numpy as np


def load_window(start: int, stop: int) -> np.ndarray:
    with tempfile.TemporaryFile() as file:
        samples = np.memmap(file, dtype=np.float64, mode="w+", shape=(500_000,))
        samples[:] = 1.5
        window = samples[start:stop]
        samples._mmap.close()
    return window


recent = load_window(1000, 9000)
print(recent.mean())
