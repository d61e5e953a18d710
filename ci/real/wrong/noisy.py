"""Usage: noisy.py NAME. Healthy training, in which the order of each sum over the batch differs from trial to
trial, as it does with atomics. It needs only Python, so that thousands of trials are quick."""

import math
import os
import random
import sys
from array import array

data, order = random.Random(0), random.Random(os.environ["CRASHRATE_SEED"])
rate, steps, every, digits = {
    "calm": (0.1, 30, 1, ".17g"),
    "rounded": (0.5, 60, 5, ".4f"),
    "chaotic": (3.0, 120, 4, ".6f"),
    "last": (0.3, 60, 60, ".8e"),
}[sys.argv[1]]
samples = [(x := data.uniform(-2, 2), math.sin(3 * x)) for _ in range(16)]
weights = array("f", [data.gauss(0, 1) for _ in range(12)])
for step in range(1, steps + 1):
    sums = array("f", [0] * 13)
    for x, y in order.sample(samples, len(samples)):
        hidden = [math.tanh(weights[unit] * x + weights[4 + unit]) for unit in range(4)]
        error = (sum(weights[8 + unit] * hidden[unit] for unit in range(4)) - y) / len(samples)
        sums[12] += error * error * len(samples)
        for unit in range(4):
            slope = error * weights[8 + unit] * (1 - hidden[unit] ** 2)
            sums[unit] += slope * x
            sums[4 + unit] += slope
            sums[8 + unit] += error * hidden[unit]
    size = max(1, math.hypot(*sums[:12]))
    weights = array("f", [weight - rate * slope / size for weight, slope in zip(weights, sums)])
    if step % every == 0:
        print(f"step {step} loss {sums[12]:{digits}}")
