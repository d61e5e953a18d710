"""Pass an array to an extension whose pybind11 predates NumPy 2."""

import numpy as np
import robust_laplacian

points = np.random.default_rng(0).random((80, 3))
print("calling")
robust_laplacian.point_cloud_laplacian(points)
