import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.cluster import AgglomerativeClustering
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.tree import DecisionTreeClassifier

import cflstat as cs
from benchmarks import worlds


def steps(rows=3_000, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abce"))
    state = np.where(data["a"] > 0.4, 2, data["b"] > 0)
    return data.assign(y=1.5 * state + rng.normal(size=rows)), state


@pytest.mark.parametrize("name", ["oblique", "shapes", "earnings", "bars", "parties", "dependence"])
def test_known_macrostates_and_their_number_are_recovered(name):
    x, y, truth = worlds.WORLDS[name](10_000, np.random.default_rng(7))
    outcomes = pd.DataFrame(y).add_prefix("y")
    fit = cs.cfl(f"cbind({', '.join(outcomes)}) ~ .", x.join(outcomes))
    assert fit.k == len(np.unique(truth))
    assert adjusted_rand_score(truth, fit.labels) > 0.9


def test_noise_has_one_macrostate():
    x, y, _ = worlds.noise(2_000, np.random.default_rng(0))
    fit = cs.cfl("y ~ .", x.assign(y=y))
    assert fit.k == 1
    assert set(fit.predict(x)) == {1}
    assert "do not clearly predict" in " ".join(str(fit).split())


def test_a_gradient_is_called_slices():
    data, _ = steps(5_000)
    data["y"] = data["a"] + np.random.default_rng(1).normal(size=len(data))
    assert "slices" in str(cs.cfl("y ~ .", data))
    assert "slices" not in str(cs.cfl("y ~ .", steps(5_000)[0]))


@pytest.mark.parametrize(
    "options",
    [
        {"binning": "width"},
        {"binning": "entropy", "bins": 4},
        {"bins": [0.7, 2.2]},
        {"learner": HistGradientBoostingClassifier(max_depth=2, max_iter=30), "bins": 4},
        {"learner": RandomForestRegressor(20, min_samples_leaf=50)},
        {"learner": DecisionTreeClassifier(max_leaf_nodes=3), "partitioner": "dbscan"},
        {"partitioner": AgglomerativeClustering(3)},
        {"partitioner": GaussianMixture(covariance_type="tied"), "k": 3},
    ],
    ids=str,
)
def test_every_binning_learner_and_partitioner_finds_the_steps(options):
    data, truth = steps()
    fit = cs.cfl("y ~ .", data, **options)
    assert np.mean(fit.labels == truth + 1) > 0.9


def test_a_regressor_sees_only_means():
    x, y, truth = worlds.shapes(3_000, np.random.default_rng(0))
    fit = cs.cfl("y ~ .", x.assign(y=y), k=4, learner=RandomForestRegressor(10, max_depth=3))
    assert adjusted_rand_score(truth, fit.labels) < 0.3


def test_an_ordered_outcome_numbers_macrostates_by_its_order():
    data, truth = steps()
    data["y"] = pd.cut(data["y"], [-9, 0.7, 2.2, 9], labels=["poor", "fair", "good"])
    assert np.mean(cs.cfl("y ~ .", data).labels == truth + 1) > 0.93


def test_a_factor_of_hundreds_of_levels_is_learned_without_dummies():
    rng = np.random.default_rng(0)
    town = rng.integers(300, size=12_000)
    data = pd.DataFrame({"town": town, "y": 2 * (town % 2) + rng.normal(size=len(town))})
    fit = cs.cfl("y ~ factor(town)", data)
    assert adjusted_rand_score(town % 2, fit.labels) > 0.97
    assert fit.record.model.encoder.means.size == 0


def test_a_large_factor_of_noise_still_gives_the_k_asked_for():
    data = steps(1_000)[0].assign(town=np.arange(1_000) % 60)
    assert cs.cfl("y ~ factor(town)", data, k=3).labels.nunique() == 3


def test_missingness_itself_can_define_a_macrostate():
    data, _ = steps()
    refused = data["c"] > 0.5
    data = data.assign(y=2 * refused + data["e"], a=data["a"].mask(refused))
    fit = cs.cfl("y ~ a + b", data)
    assert np.mean(fit.labels == refused + 1) > 0.99
    assert "a is missing" in fit.rules().tidy()["rule"].tolist()


def test_weights_decide_which_rows_count():
    data, _ = steps()
    counted = data["e"] > 0
    data["y"] = np.where(counted, data["a"] > 0, data["b"] > 0) + 0.3 * data["c"]
    fit = cs.cfl("y ~ a + b", data.assign(w=np.where(counted, 50, 1)), weights="w", k=2)
    assert np.mean(fit.labels == (data["a"] > 0) + 1) > 0.95


def test_cluster_noise_is_not_mistaken_for_signal():
    rng = np.random.default_rng(0)
    site = np.arange(3_000) // 50
    data = pd.DataFrame(rng.normal(size=(60, 3))[site], columns=["a", "b", "y"]).assign(site=site)
    data["y"] += rng.normal(size=len(site))
    assert cs.cfl("y ~ a + b", data, cluster="site").k == 1


def test_seeds_agree_on_nsw(real_data):
    data = real_data("nsw.dta")
    formula = "I(re78 - re75) ~ treat + age + education"
    labels = [cs.cfl(formula, data, k=3, seed=seed).labels for seed in range(4)]
    assert np.mean([adjusted_rand_score(*pair) for pair in itertools.combinations(labels, 2)]) > 0.8


def test_a_seed_fixes_an_unseeded_learner_for_any_worker_count():
    data, _ = steps(400)
    learner = RandomForestRegressor(3)
    one, two = (cs.cfl("y ~ .", data, k=3, learner=learner, n_jobs=jobs) for jobs in (1, 2))
    assert one.labels.equals(two.labels)
    assert one.heldout_labels.equals(two.heldout_labels)
    assert learner.random_state is None


def test_global_random_and_thread_settings_are_left_alone(small):
    def state():
        numpy_state = np.random.get_state()[1].tolist()  # noqa: NPY002
        return numpy_state, torch.get_rng_state().tolist(), torch.get_num_threads()

    before = state()
    cs.cfl("y ~ x0 + x1", small, treatment="d")
    assert state() == before


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_gpu_finds_the_same_macrostates():
    data, truth = steps()
    assert np.mean(cs.cfl("y ~ .", data, device="cuda").labels == truth + 1) > 0.95
