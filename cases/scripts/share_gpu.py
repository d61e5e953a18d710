"""Has each framework that is already imported multiply and transform on the GPU, in the order of import."""

import sys

import numpy

matrix = numpy.random.default_rng(0).random((64, 64), dtype=numpy.float32)
expected = numpy.abs(numpy.fft.rfft(matrix @ matrix)).sum()


def total_by(name: str) -> float:
    if name == "torch":
        library = sys.modules["torch"]
        values = library.tensor(matrix, device="cuda")
    elif name == "jax":
        library = sys.modules["jax"].numpy
        values = sys.modules["jax"].device_put(matrix, sys.modules["jax"].devices("gpu")[0])
    else:
        library = sys.modules[name]
        values = library.asarray(matrix)
    return float(abs(library.fft.rfft(values @ values)).sum())


for framework in [name for name in sys.modules if name in ("torch", "cupy", "jax")]:
    total = total_by(framework)
    if not numpy.isclose(total, expected, rtol=1e-2):
        sys.exit(f"error: {framework} gives {total}, and NumPy {expected}")
    print(framework, "is right")
