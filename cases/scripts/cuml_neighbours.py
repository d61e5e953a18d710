"""Fits cuML's nearest neighbours to ten random points, and queries them."""

import argparse

import cuml
import numpy

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--query", choices=["true", "false"], default="true")
options = parser.parse_args()

points = numpy.random.default_rng(options.seed).random((10, 2))
neighbours = cuml.neighbors.NearestNeighbors().fit(points)
if options.query == "true":
    neighbours.kneighbors(points)
