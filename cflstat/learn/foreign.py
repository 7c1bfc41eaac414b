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

# Up to this many dummies times rows, a dense matrix costs little memory.
_MOST_DENSE_CELLS = 5_000_000


def seeded(estimator: Any, seed: int) -> Any:
    """A copy in which every random state that the user left open is ours."""
    copy = clone(estimator, safe=False)
    settings = copy.get_params() if hasattr(copy, "get_params") else {}
    unseeded = [key for key in settings if key.endswith("random_state") and settings[key] is None]
    return copy.set_params(**dict.fromkeys(unseeded, seed)) if unseeded else copy


def takes_sparse(estimator: Any) -> bool:
    return hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.sparse


def needs_sparse(estimator: Any, features: Features) -> bool:
    """Small tables stay dense, which every learner handles best."""
    return len(features) * features.levels > _MOST_DENSE_CELLS and takes_sparse(estimator)


def fit_copy(estimator: Any, x: Any, y: np.ndarray, weights: np.ndarray, seed: int) -> Any:
    """A fitted copy. Unequal weights go to the estimator, or to a pipeline's last step."""
    model = seeded(estimator, seed)
    final = model
    prefix = ""
    while isinstance(final, Pipeline):
        step_name, final = final.steps[-1]
        prefix += f"{step_name}__"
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
    """The user's torch module, classifier or regressor, fitted to all of the task's rows."""
    if is_module(options.learner):
        from cflstat.learn.module import fit_module  # loads torch

        return fit_module(task, options.learner, options.device, seed)
    if is_classifier(options.learner):
        return _fit_classifiers(task, options.learner, seed)
    return _fit_regressors(task, options.learner, seed)


def _fit_classifiers(task: Task, classifier: Any, seed: int) -> ClassifierPredictor:
    """One for each head."""
    require_probabilities(classifier)
    sparse = needs_sparse(classifier, task.features)
    x = task.features.matrix(sparse)
    models = []
    for codes in task.classes.codes.T:
        rows = codes >= 0
        if len(np.unique(codes[rows])) > 1:
            models.append(fit_copy(classifier, x[rows], codes[rows], task.weights[rows], seed))
        else:
            models.append(None)
    shares = task.classes.shares(task.weights)
    return ClassifierPredictor(tuple(models), shares, task.classes.head_weights, sparse)


def _fit_regressors(task: Task, regressor: Any, seed: int) -> RegressorPredictor:
    """One for each arm."""
    sparse = needs_sparse(regressor, task.features)
    x = task.features.matrix(sparse)
    y = task.values[:, 0] if task.values.shape[1] == 1 else task.values
    models = []
    for arm in range(task.arms):
        rows = task.arm == arm
        if not rows.any():  # a subset of the rows may lack an arm; then all arms stand in for it
            rows = np.ones(len(task), bool)
        models.append(fit_copy(regressor, x[rows], y[rows], task.weights[rows], seed))
    return RegressorPredictor(tuple(models), sparse)


def require_probabilities(classifier: Any) -> None:
    if not hasattr(classifier, "predict_proba"):
        raise CflstatError(
            f"{type(classifier).__name__} gives no probabilities. Use a classifier with"
            " predict_proba, or wrap it in CalibratedClassifierCV."
        )
