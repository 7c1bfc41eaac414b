"""Fitting the user's own scikit-learn estimators."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from cflstat._base.errors import CflstatError
from cflstat._base.runtime import one_thread
from cflstat._base.spelling import arg
from cflstat.learn.features import Features
from cflstat.learn.predictors import ClassifierPredictor, Predictor, RegressorPredictor
from cflstat.learn.task import Options, Task, is_module

_MOST_DENSE_CELLS = 5_000_000


def seeded(estimator: Any, seed: int) -> Any:
    """A copy in which every random state that the user left open is ours."""
    copy = clone(estimator, safe=False)
    settings = copy.get_params() if hasattr(copy, "get_params") else {}
    unseeded = [key for key, v in settings.items() if key.endswith("random_state") and v is None]
    return copy.set_params(**dict.fromkeys(unseeded, seed)) if unseeded else copy


def takes_sparse(estimator: Any) -> bool:
    return hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.sparse


def needs_sparse(estimator: Any, features: Features) -> bool:
    """Small tables stay dense, which every learner handles best."""
    return len(features) * features.levels > _MOST_DENSE_CELLS and takes_sparse(estimator)


def fit_copy(estimator: Any, x: Any, y: np.ndarray, weights: np.ndarray, seed: int) -> Any:
    model = seeded(estimator, seed)
    final, prefix = model, ""
    while isinstance(final, Pipeline):
        prefix += f"{final.steps[-1][0]}__"
        final = final.steps[-1][1]
    options = {}
    if np.ptp(weights) > 0:
        if not has_fit_parameter(final, "sample_weight"):
            raise CflstatError(
                f"The learner {type(final).__name__} takes no sample weights, which this study"
                f" needs. Choose one that does, or leave {arg('learner')} out."
            )
        options[f"{prefix}sample_weight"] = weights / weights.mean()
    if y.ndim == 2 and not get_tags(model).target_tags.multi_output:
        model = MultiOutputRegressor(model)
    try:
        with one_thread():
            return model.fit(x, y, **options)
    except ValueError as error:
        raise CflstatError(
            f"The learner {type(final).__name__} failed on {len(y):,} rows: {error} Choose"
            f" settings that suit so few rows, or leave {arg('learner')} out."
        ) from error


def fit_learner(task: Task, options: Options, seed: int) -> Predictor:
    if is_module(learner := options.learner):
        from cflstat.learn.module import fit_module

        return fit_module(task, learner, options.device, seed)
    sparse, weights = needs_sparse(learner, task.features), task.weights
    x = task.features.matrix(sparse)
    if not is_classifier(learner):
        y = task.values[:, 0] if task.values.shape[1] == 1 else task.values
        arms = [task.arm == arm for arm in range(task.arms)]
        arms = [rows if rows.any() else ~rows for rows in arms]  # a first block may lack an arm
        return RegressorPredictor(
            tuple(fit_copy(learner, x[rows], y[rows], weights[rows], seed) for rows in arms), sparse
        )
    require_probabilities(learner)
    models = []
    for codes in task.classes.codes.T:
        rows = codes >= 0
        varied = len(np.unique(codes[rows])) > 1
        models.append(
            fit_copy(learner, x[rows], codes[rows], weights[rows], seed) if varied else None
        )
    shares = task.classes.shares(weights)
    return ClassifierPredictor(tuple(models), shares, task.classes.head_weights, sparse)


def require_probabilities(classifier: Any) -> None:
    if not hasattr(classifier, "predict_proba"):
        raise CflstatError(
            f"{type(classifier).__name__} gives no probabilities. Use a classifier with"
            " predict_proba, or wrap it in CalibratedClassifierCV."
        )
