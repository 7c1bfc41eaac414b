"""Causal Feature Learning as a scikit-learn estimator."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from cflstat._base.errors import CflstatError, whole_number
from cflstat._base.limits import MAX_COVARIATES, MAX_OUTCOMES
from cflstat._base.runtime import one_thread, stream
from cflstat.data.column import Column
from cflstat.data.series import from_series
from cflstat.learn.bins import check_binned
from cflstat.learn.features import Encoder, Features
from cflstat.learn.task import check_options, is_module

# Two rows for each of the folds that the networks hold out.
_FEWEST_ROWS = 8


class CausalFeatureLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Group the rows of X by the distribution of y that they predict.

    This is the learner of `cflstat.cfl` as a scikit-learn transformer, for arrays such as images.
    It takes no treatment, and estimates no effects.

    Parameters
    ----------
    k : int or "auto", default "auto"
        The number of macrostates. With "auto" or None it is chosen from the data.
    epsilon : float, optional
        In place of `k`: find the fewest macrostates whose members' probabilities of each outcome
        bin differ from their macrostate's by at most this.
    deviation : {"average", "worst"}, default "average"
        Whether `epsilon` bounds the average member or the worst.
    bins : int or sequence of float, optional
        The number of outcome bins, or their edges. By default 4 to 10, by the number of rows.
    binning : {"frequency", "width", "entropy"}, default "frequency"
        Bins of equal frequency, of equal width, or that keep the most information.
    learner : estimator or torch.nn.Module, optional
        In place of the built-in networks: a scikit-learn classifier (distributions) or regressor
        (means only), or a torch module. A module gets batches of X as they are, in float32, and
        returns features.
    partitioner : {"kmeans", "dbscan"} or clusterer, default "kmeans"
        What cuts the predictions into groups. Any scikit-learn clusterer will do.
    device : {"cpu", "cuda", "auto"}, default "cpu"
        Where networks are trained. "auto" takes a GPU where there is one.
    n_jobs : int, optional
        Processes for fitting a `learner`; -1 uses every core.
    random_state : int, RandomState or None, default 0
        An integer fixes every result.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each training row's macrostate, counted from 0 by rising mean outcome.
    k_ : int
        The number of macrostates. It is less than `k` if the predictions allow no more.
    n_features_in_ : int
        The number of values in a row of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of X's columns, where they are all strings.

    See Also
    --------
    cflstat.cfl : Macrostates from a formula and a table, with effects and tests.

    Notes
    -----
    Rows x and x' share a macrostate when P(Y | x) = P(Y | x') [1]_. As in [2]_, a model of that
    distribution is fitted and its predictions are clustered. The outcome is cut into bins b, and
    k-means is applied to sqrt(P(Y in b | x)), which clusters by Hellinger distance. The choice of
    k and the refinement of boundaries, both by held-out likelihood, are this package's own.

    References
    ----------
    .. [1] Chalupka, K., Perona, P. and Eberhardt, F. (2015). Visual causal feature learning.
       Proceedings of the 31st Conference on Uncertainty in Artificial Intelligence.
    .. [2] Chalupka, K., Eberhardt, F. and Perona, P. (2017). Causal feature learning: an overview.
       Behaviormetrika 44, 137-164.

    Examples
    --------
    >>> import cflstat as cs
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.integers(2, size=(400, 3))
    >>> y = 3 * X[:, 0] + rng.normal(size=400)
    >>> learner = cs.CausalFeatureLearner().fit(X, y)
    >>> learner.k_
    2
    >>> np.array_equal(learner.labels_, X[:, 0])
    True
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

    def fit(self, X: Any, y: Any, weights: Any = None) -> Self:
        """Learn the macrostates.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features, ...)
            Numeric covariates, which may have further axes, as images do. NaN is allowed unless
            `learner` is a torch module.
        y : array-like of shape (n_samples,) or (n_samples, n_outcomes, ...)
            Numbers, labels or several columns, with no missing values.
        weights : array-like of shape (n_samples,), optional
            Positive sampling weights. Only their ratios matter, unlike `sample_weight`.

        Returns
        -------
        CausalFeatureLearner
            This learner, with `labels_` and `k_` set.

        Examples
        --------
        >>> import cflstat as cs
        >>> X = [[0], [1]] * 50
        >>> y = [2.5, 7.5] * 50
        >>> cs.CausalFeatureLearner(k=2).fit(X, y).labels_[:4].tolist()
        [0, 1, 0, 1]
        """
        from cflstat.learn.macrostates import learn_macrostates, make_task  # loads torch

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

        seed = int(check_random_state(self.random_state).randint(np.iinfo(np.int32).max))
        rng = stream(seed, "macrostates")
        with one_thread():
            self._encoder = None if is_module(self.learner) else Encoder.fit(columns)
            if self._encoder is None:
                from cflstat.learn.module import unflattening

                options = replace(options, learner=unflattening(self.learner, np.shape(X)[1:]))
            features = self._features(columns)
            arm = np.zeros(rows, int)
            units = np.arange(rows)
            task = make_task(features, outcomes, arm, weights, units, options, rng)
            self._grouping = learn_macrostates(task, options, rng).grouping
            self.labels_ = self._grouping.label(features)
        self.k_ = self._n_features_out = self._grouping.k
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Assign rows to the learned macrostates.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features, ...)
            Covariates with the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_samples,)
            Each row's macrostate, counted from 0.

        Examples
        --------
        >>> import cflstat as cs
        >>> X = [[0], [1]] * 50
        >>> y = [2.5, 7.5] * 50
        >>> cs.CausalFeatureLearner(k=2).fit(X, y).predict([[1], [0]]).tolist()
        [1, 0]
        """
        check_is_fitted(self)
        with one_thread():
            return self._grouping.label(self._features(self._columns(X, reset=False)))

    def fit_predict(self, X: Any, y: Any, weights: Any = None) -> np.ndarray:
        """Learn the macrostates, and give those of the same rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features, ...)
            Numeric covariates, which may have further axes, as images do. NaN is allowed unless
            `learner` is a torch module.
        y : array-like of shape (n_samples,) or (n_samples, n_outcomes, ...)
            Numbers, labels or several columns, with no missing values.
        weights : array-like of shape (n_samples,), optional
            Positive sampling weights. Only their ratios matter, unlike `sample_weight`.

        Returns
        -------
        ndarray of shape (n_samples,)
            `labels_`. They were learned from these rows' outcomes, so a test of `y` across them
            is not valid.

        Examples
        --------
        >>> import cflstat as cs
        >>> X = [[0], [1]] * 50
        >>> y = [2.5, 7.5] * 50
        >>> cs.CausalFeatureLearner(k=2).fit_predict(X, y)[:4].tolist()
        [0, 1, 0, 1]
        """
        return self.fit(X, y, weights).labels_

    def transform(self, X: Any) -> np.ndarray:
        """Code each row's macrostate as indicator columns.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features, ...)
            Covariates with the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_samples, k_)
            1 in the column of the row's macrostate, and 0 in the others.

        Examples
        --------
        >>> import cflstat as cs
        >>> X = [[0], [1]] * 50
        >>> y = [2.5, 7.5] * 50
        >>> cs.CausalFeatureLearner(k=2).fit(X, y).transform([[1], [0]]).tolist()
        [[0.0, 1.0], [1.0, 0.0]]
        """
        return (self.predict(X)[:, None] == np.arange(self.k_)).astype(float)

    def outcome_macrostates(self, y: Any, k: int | str | None = "auto") -> CausalFeatureLearner:
        """Group the outcomes, by learning in reverse.

        Parameters
        ----------
        y : array-like of shape (n_samples,) or (n_samples, n_outcomes, ...)
            The outcomes that `fit` saw.
        k : int or "auto", default "auto"
            The number of outcome macrostates.

        Returns
        -------
        CausalFeatureLearner
            A new, fitted learner whose X is `y`, with an indicator column for each level of a
            categorical outcome. Its `labels_` are the outcome macrostates.

        Notes
        -----
        Outcomes y and y' share a macrostate when P(C | y) = P(C | y'), where C is the macrostate
        of the covariates, `labels_`. By Bayes' rule, P(y | C) / P(y' | C) is then the same for
        every C.

        Examples
        --------
        >>> import cflstat as cs
        >>> X = [[0], [0], [1], [1]] * 50
        >>> y = [1, 2, 8, 9] * 50
        >>> causes = cs.CausalFeatureLearner(k=2).fit(X, y)
        >>> causes.outcome_macrostates(y, k=2).labels_[:4].tolist()
        [0, 0, 1, 1]
        """
        check_is_fitted(self)
        reverse = CausalFeatureLearner(k, device=self.device, random_state=self.random_state)
        values = np.column_stack([part.values for one in _outcomes(y) for part in one.indicators()])
        return reverse.fit(values, pd.Series(self.labels_, dtype="category"))

    def _features(self, columns: list[Column]) -> Features:
        if self._encoder is not None:
            return self._encoder.transform(columns)
        # A torch module gets the values as they are.
        dense = np.array([column.values for column in columns], np.float32).T.copy()
        return Features(dense, np.zeros((len(dense), 0), np.int64), len(columns), 0)

    def _columns(self, X: Any, reset: bool) -> list[Column]:
        matrix = validate_data(
            self,
            _flat(X),
            reset=reset,
            dtype=float,
            ensure_all_finite=True if is_module(self.learner) else "allow-nan",
            ensure_min_samples=_FEWEST_ROWS if reset else 1,
        )
        whole_number("The number of columns of X", matrix.shape[1], 1, MAX_COVARIATES)
        return [Column(f"x{at}", np.ascontiguousarray(x)) for at, x in enumerate(matrix.T)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.multi_output = True
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags


def _flat(array: Any) -> Any:
    """With any axes after the first made into one."""
    if getattr(array, "ndim", 2) <= 2:
        return array
    return np.reshape(np.asarray(array), (len(array), -1))


def _outcomes(y: Any) -> list[Column]:
    frame = pd.DataFrame(y if isinstance(y, pd.Series | pd.DataFrame) else _flat(np.asarray(y)))
    whole_number("The number of outcome columns", frame.shape[1], 1, MAX_OUTCOMES)
    columns = [from_series(f"y[{name}]", series) for name, series in frame.items()]
    if not all(np.isfinite(column.values).all() for column in columns):
        raise CflstatError("y contains NaN or infinity. Leave those rows out.")
    if all(np.ptp(column.values) == 0 for column in columns):
        raise CflstatError("y is constant (one class), so there is nothing to explain.")
    return columns
