"""Small seeded simulations of level. `benchmarks/validity.py` has the large one."""

import numpy as np
import pandas as pd
import pytest

import cflstat as cs
from benchmarks.generator import draw_experiment


@pytest.mark.parametrize("target", ["outcome", "effect"])
def test_intervals_cover_and_tests_keep_their_level_on_random_studies(target):
    covering, widths, p_values = [], [], []
    for seed in range(900, 960):
        study = draw_experiment(seed, rows=300, effect="constant")
        fit = cs.cfl(study.formula, study.data, target=target, seed=seed, **study.options)
        effects = fit.effects()
        truth = np.repeat(study.effects[0], fit.k)
        given = ~np.isnan(np.ravel(effects.std_error))
        covering += list(np.ravel((effects.conf_low < truth) & (truth < effects.conf_high))[given])
        widths += list(np.ravel((effects.estimate - truth) / effects.std_error)[given])
        p_values.append((fit.heterogeneity().p_value, fit.interaction_test().p_value))
    assert np.mean(covering) > 0.9
    assert 0.8 < np.std(widths) < 1.2  # an interval that is too wide fails too
    p_values = pd.DataFrame(p_values)
    assert ((p_values < 0.05).sum() <= 7).all()
    assert p_values.mean().between(0.38, 0.68).all()


@pytest.mark.parametrize("outcome", ["binary", "spread"])
def test_unequal_variances_are_not_heterogeneity(outcome):
    p_values = []
    for seed in range(100):
        rng = np.random.default_rng([seed, 1])
        data = pd.DataFrame(rng.normal(size=(600, 6))).add_prefix("x")
        d = data["d"] = rng.integers(2, size=600)
        binary = outcome == "binary"
        data["y"] = rng.random(600) < 0.02 + 0.28 * d if binary else rng.normal(d, 1 + 2 * d)
        fit = cs.cfl("y ~ .", data, treatment="d", propensity="design", k=1, target="effect")
        p_values.append(fit.heterogeneity().p_value)
    assert np.mean(np.array(p_values) < 0.05) <= 0.1
    assert 0.4 < np.mean(p_values) < 0.6
