import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.worlds import quadrants
from cflstat import CausalFeatureLearner, CflstatError


@parametrize_with_checks([CausalFeatureLearner(), CausalFeatureLearner(k=2)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_labels_count_from_zero_by_rising_mean():
    x, y, truth = quadrants(4_000, np.random.default_rng(0))
    learner = CausalFeatureLearner(k=4, random_state=0).fit(x, y)
    assert np.mean(learner.labels_ == truth) > 0.95
    assert (learner.predict(x) == learner.labels_).all()


def test_macrostates_feed_a_pipeline():
    x, y, truth = quadrants(4_000, np.random.default_rng(0))
    pipeline = make_pipeline(StandardScaler(), CausalFeatureLearner(k=4), LinearRegression())
    best = np.corrcoef(truth, y)[0, 1] ** 2
    assert cross_val_score(pipeline, x, y, cv=2).mean() > best - 0.05


def test_too_many_columns_are_refused():
    with pytest.raises(CflstatError, match="columns of X"):
        CausalFeatureLearner().fit(np.zeros((8, 5_001)), np.arange(8))
