"""Train with OpenMP, fork, and load the model in the child."""

import multiprocessing as mp
import lightgbm
import numpy as np

x = np.random.default_rng(0).random((300, 4))
text = lightgbm.train({"verbose": -1, "num_threads": 2}, lightgbm.Dataset(x, x[:, 0]), 3).model_to_string()


def child() -> None:
    lightgbm.Booster(model_str=text)


p = mp.get_context("fork").Process(target=child)
p.start()
p.join()
