"""Launches one piece of work through each library, each on a line of its own, and uses torch's profiler. It passes."""

import cupy
import jax
import torch
import triton
import triton.language as tl


@triton.jit
def fill(pointer: tl.tensor) -> None:
    tl.store(pointer, 1.0)


images = torch.randn(8, 16, 32, 32, device="cuda")
weight = torch.randn(16, 16, 3, 3, device="cuda", requires_grad=True)
features = torch.conv2d(images, weight)  # cuDNN
features.sum().backward()
torch.fft.rfft(images)  # cuFFT
cupy.arange(1000).cumsum()  # CuPy
jax.jit(lambda x: x @ x + 1)(jax.numpy.ones((64, 64))).block_until_ready()  # JAX
fill[(1,)](images)  # Triton
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    images.sin_()  # a graph's kernel
graph.replay()  # a graph
images.cpu()  # a copy
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
    images.cos_()  # under the profiler
    torch.cuda.synchronize()
print("the profiler saw", [event.name[:60] for event in profile.events() if "cos" in event.name])
