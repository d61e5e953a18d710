"""Launches work through each library in turn. After the named one, it prints the words of a fault."""

import sys

import torch


def stop_after(library: str) -> None:
    if sys.argv[1] == library:
        sys.exit("CUDA error: an illegal memory access was encountered")


images = torch.randn(8, 16, 32, 32, device="cuda")
weight = torch.randn(16, 16, 3, 3, device="cuda", requires_grad=True)
features = torch.conv2d(images, weight)  # cuDNN  # backward
stop_after("cuDNN")
torch.autograd.grad(features, weight, features)
stop_after("backward")
torch.fft.rfft(images)  # cuFFT
stop_after("cuFFT")
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    images.sin_()
graph.replay()  # graph
stop_after("graph")
images.cpu()  # copy
stop_after("copy")
if sys.argv[1] == "CuPy":
    import cupy

    cupy.arange(1000).cumsum()  # CuPy
elif sys.argv[1] == "JAX":
    import jax

    jax.jit(lambda x: x @ x + 1)(jax.numpy.ones((64, 64))).block_until_ready()  # JAX
elif sys.argv[1] == "Triton":
    torch.compile(lambda x: x.sin() + 1)(images)  # Triton
else:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        images.cos_()  # profiler
        torch.cuda.synchronize()
    assert any("cos" in event.name for event in profile.events())
stop_after(sys.argv[1])
