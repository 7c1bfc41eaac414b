"""Run the cfl package on an .npz of x and y; print its seconds and labels as JSON."""

import contextlib
import io
import json
import sys
import time

import numpy as np
from cfl.experiment import Experiment


def fit(x, y, k):
    blocks = [
        {"model": "CondExpMod", "model_params": {"verbose": 0, "show_plot": False}},
        {"model": "KMeans", "model_params": {"n_clusters": k}, "verbose": 0},
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        experiment = Experiment(
            X_train=x,
            Y_train=y,
            data_info={"X_dims": x.shape, "Y_dims": y.shape, "Y_type": "continuous"},
            block_names=["CondDensityEstimator", "CauseClusterer"],
            block_params=blocks,
            verbose=0,
        )
        return experiment.train()["CauseClusterer"]["x_lbls"]


if __name__ == "__main__":
    data, k, repeats = np.load(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    x, y = data["x"], data["y"][:, None]
    fit(x[:300], y[:300], k)  # warm up
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        labels = fit(x, y, k)
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"seconds": float(np.median(seconds)), "labels": labels.tolist()}))
