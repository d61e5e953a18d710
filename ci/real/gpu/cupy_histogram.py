"""A model of a user's mistake in a CuPy kernel: it does not check its bins, which overflow at step 25."""

import cupy

mark = cupy.RawKernel(
    """extern "C" __global__ void mark(const long long* bins, float* seen) {
  seen[bins[blockIdx.x * blockDim.x + threadIdx.x]] = 1;
}""",
    "mark",
)
seen = cupy.zeros(4096, cupy.float32)
for step in range(40):
    signal = cupy.abs(cupy.fft.rfft(cupy.random.rand(64, 254, dtype=cupy.float32))).ravel()
    mark((8,), (128,), (signal.astype(cupy.int64), seen))
    gain = 1e10 if step == 25 else 2
    mark((64,), (128,), ((signal * gain).astype(cupy.int64), seen))  # It faults here.
    seen = cupy.tanh(seen) + 1
print(float(seen.sum()))
