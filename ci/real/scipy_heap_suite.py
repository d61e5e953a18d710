"""One test spoils the heap and passes; a later, innocent one may die."""

import gc
import json
import numpy as np
import scipy.special as sp


def test_gamma() -> None:
    assert sp.gamma(4) == 6


def test_spheroid() -> None:
    for n in (3, 5, 7, 9):
        assert len(sp.obl_cv_seq(1, n, 2.0)) == n


def test_json() -> None:
    assert json.loads("[1]") == [1]


def test_many_arrays() -> None:
    held = [np.zeros(k % 200 + 1) for k in range(4000)]
    del held
    gc.collect()


def test_sum() -> None:
    assert np.ones(3).sum() == 3
