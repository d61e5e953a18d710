"""Compress independent chunks with the zstd module in a thread pool."""

import random
from concurrent.futures import ThreadPoolExecutor

import zstd

rng = random.Random(0)
chunks = [rng.randbytes(rng.randrange(20_000, 200_000)).hex().encode() for _ in range(100)]
with ThreadPoolExecutor(4) as pool:
    jobs = [pool.submit(zstd.compress2, chunk, 3, 1) for chunk in chunks * 5]
print(sum(len(job.result()) for job in jobs))
