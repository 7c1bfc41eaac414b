"""Time one Python contender on one table: NAME FILE CHANCE REPEATS. Prints JSON.

The file has the columns y, perhaps d, and covariates. CHANCE is that of treatment, or NA. Each
contender is imported here, in the environment that has it, and warmed up on a few rows first.
"""

import contextlib
import io
import json
import sys

import numpy as np
import pandas as pd
from measure import timed


def our_groups(data, _):
    import cflstat as cs

    return {"labels": cs.cfl("y ~ .", data, k=4, progress=False).labels.to_list()}


def our_effects(data, chance):
    import cflstat as cs

    propensity = "estimate" if chance is None else "design"
    fit = cs.cfl("y ~ .", data, treatment="d", propensity=propensity, progress=False)
    fit.effects(), fit.heterogeneity(), fit.interaction_test()
    return {"ate": fit.ate().estimate}


def cfl(data, _):
    from cfl.experiment import Experiment

    x, y = data.drop(columns="y").to_numpy(), data[["y"]].to_numpy()
    blocks = [
        {"model": "CondExpMod", "model_params": {"verbose": 0, "show_plot": False}},
        {"model": "KMeans", "model_params": {"n_clusters": 4}, "verbose": 0},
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
        return {"labels": experiment.train()["CauseClusterer"]["x_lbls"].tolist()}


def trees(data, _):
    """What users would build themselves: boosted trees on outcome bins, then KMeans."""
    from sklearn.cluster import KMeans
    from sklearn.ensemble import HistGradientBoostingClassifier

    x, bins = data.drop(columns="y"), pd.qcut(data["y"], 8, labels=False)
    model = HistGradientBoostingClassifier(early_stopping=True, random_state=0).fit(x, bins)
    return {"labels": KMeans(4, random_state=0).fit_predict(model.predict_proba(x)).tolist()}


def econml(data, chance):
    from econml.dml import CausalForestDML
    from sklearn.dummy import DummyClassifier
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    # Boosted trees are several times faster than its default models of the outcome and treatment.
    forest = CausalForestDML(
        model_y=HistGradientBoostingRegressor(),
        model_t=HistGradientBoostingClassifier() if chance is None else DummyClassifier(),
        discrete_treatment=True,
        random_state=0,
    )
    forest.fit(data["y"], data["d"], X=data.drop(columns=["y", "d"]))
    return {"ate": float(np.ravel(forest.ate_)[0])}


if __name__ == "__main__":
    name, file, chance, repeats = sys.argv[1:]
    job, table, chance = globals()[name], pd.read_csv(file), None if chance == "NA" else chance
    job(table[:400], chance)
    seconds, result = timed(lambda: job(table, chance), int(repeats))
    print(json.dumps({"seconds": seconds, **result}))
