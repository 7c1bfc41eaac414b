"""Causal Feature Learning as a scikit-learn estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from cflstat._base.errors import CflstatError, whole_number
from cflstat._base.limits import MAX_OUTCOMES
from cflstat._base.runtime import one_thread, stream
from cflstat.data.column import Column
from cflstat.data.formula.terms import check_width
from cflstat.data.series import from_series
from cflstat.learn.bins import check_binned
from cflstat.learn.features import Encoder, Features
from cflstat.learn.task import check_options, is_module


class CausalFeatureLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Group the rows of X by the distribution of y that they predict.

    The parameters are those of `cflstat.cfl`, with `random_state` for `seed`. X is numeric and
    may hold NaN; y may be numbers, labels or several columns. Either may have further axes, as
    images and grids do. A torch module as `learner` gets batches of X as they are, in float32.

    After `fit`, `labels_` holds each row's macrostate, counted from 0 by rising mean outcome,
    and `k_` their number. `transform` gives one indicator column for each macrostate.
    """

    def __init__(
        self,
        k: int | str | None = "auto",
        *,
        epsilon: float | None = None,
        deviation: str = "average",
        bins: Any = None,
        binning: str = "frequency",
        learner: Any = None,
        partitioner: Any = "kmeans",
        device: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.k = k
        self.epsilon = epsilon
        self.deviation = deviation
        self.bins = bins
        self.binning = binning
        self.learner = learner
        self.partitioner = partitioner
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, weights: Any = None) -> CausalFeatureLearner:
        """`weights` are sampling weights: only their ratios matter, unlike `sample_weight`."""
        from cflstat.learn.macrostates import learn_macrostates, make_task

        options = check_options(
            self.k,
            self.bins,
            self.binning,
            self.learner,
            self.partitioner,
            self.device,
            self.n_jobs,
            self.epsilon,
            self.deviation,
        )
        if y is None:
            raise CflstatError(
                "CausalFeatureLearner requires y to be passed, but the target y is None."
            )
        columns = self._columns(X, reset=True)
        outcomes = _outcomes(y)
        check_binned(outcomes, options.bins, options.binning)
        rows = len(columns[0])
        weights = np.ones(rows) if weights is None else check_array(weights, ensure_2d=False)
        check_consistent_length(columns[0].values, outcomes[0].values, weights)
        if (weights <= 0).any():
            raise CflstatError("weights must be positive. Leave out the rows that have none.")

        rng = stream(int(check_random_state(self.random_state).randint(2**31 - 1)), "macrostates")
        with one_thread():
            self._encoder = None if is_module(self.learner) else Encoder.fit(columns)
            if self._encoder is None:
                from cflstat.learn.module import unflattening

                options = replace(options, learner=unflattening(self.learner, np.shape(X)[1:]))
            features = self._features(columns)
            task = make_task(
                features, outcomes, np.zeros(rows, int), weights, np.arange(rows), options, rng
            )
            self._grouping = learn_macrostates(task, options, rng).grouping
            self.labels_ = self._grouping.label(features)
        self.k_ = self._n_features_out = self._grouping.k
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        with one_thread():
            return self._grouping.label(self._features(self._columns(X, reset=False)))

    def fit_predict(self, X: Any, y: Any, weights: Any = None) -> np.ndarray:
        return self.fit(X, y, weights).labels_

    def transform(self, X: Any) -> np.ndarray:
        return (self.predict(X)[:, None] == np.arange(self.k_)).astype(float)

    def outcome_macrostates(self, y: Any, k: int | str | None = "auto") -> CausalFeatureLearner:
        """A learner, fitted to the same y, that groups outcomes on which `labels_` bear alike."""
        check_is_fitted(self)
        reverse = CausalFeatureLearner(k, device=self.device, random_state=self.random_state)
        values = np.column_stack([part.values for one in _outcomes(y) for part in one.indicators()])
        return reverse.fit(values, pd.Series(self.labels_, dtype="category"))

    def _features(self, columns: list[Column]) -> Features:
        if self._encoder is not None:
            return self._encoder.transform(columns)
        dense = np.array([column.values for column in columns], np.float32).T.copy()
        return Features(dense, np.zeros((len(dense), 0), np.int64), len(columns), 0)

    def _columns(self, X: Any, reset: bool) -> list[Column]:
        matrix = validate_data(
            self,
            _flat(X),
            reset=reset,
            dtype=float,
            ensure_all_finite=is_module(self.learner) or "allow-nan",
            ensure_min_samples=8 if reset else 1,
        )
        check_width(matrix.shape[1])
        return [Column(f"x{at}", np.ascontiguousarray(x)) for at, x in enumerate(matrix.T)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.multi_output = True
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags


def _flat(array: Any) -> Any:
    return (
        np.reshape(np.asarray(array), (len(array), -1)) if getattr(array, "ndim", 2) > 2 else array
    )


def _outcomes(y: Any) -> list[Column]:
    frame = pd.DataFrame(y if isinstance(y, pd.Series | pd.DataFrame) else _flat(np.asarray(y)))
    whole_number("The number of outcome columns", frame.shape[1], 1, MAX_OUTCOMES)
    columns = [from_series(f"y[{name}]", series) for name, series in frame.items()]
    if not all(np.isfinite(column.values).all() for column in columns):
        raise CflstatError("y contains NaN or infinity. Leave those rows out.")
    if all(np.ptp(column.values) == 0 for column in columns):
        raise CflstatError("y is constant (one class), so there is nothing to explain.")
    return columns
