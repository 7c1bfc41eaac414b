import os
import signal

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_worker

import cflstat as cs
from cflstat.macrostates.streaming.draw import draw_learning_rows
from tests.conftest import make_trial

FORMULA = "y ~ scale(x0) + x1 + town"
DESIGN = {"treatment": "d", "propensity": "design", "target": "effect", "k": 2, "progress": False}
ROWS = 260_000


@pytest.fixture(scope="module")
def large():
    """Sorted by town, so that no partition has every level, and one town has a single row."""
    data = make_trial(ROWS)
    data["town"] = np.repeat(["a", "b", "c", "d"], ROWS // 4)
    data.loc[ROWS - 1, "town"] = "hamlet"
    data.loc[::1_000, "y"] = np.nan
    data.loc[::700, "x0"] = np.nan
    return data


@pytest.fixture(scope="module")
def folder(large, tmp_path_factory):
    # Unused columns make Dask fuse partitions.
    wide = large.assign(**{f"z{at}": 0.0 for at in range(12)})
    dd.from_pandas(wide, 5).to_parquet(path := tmp_path_factory.mktemp("large"))
    return path


@pytest.fixture(scope="module")
def fit(folder):
    return cs.cfl(FORMULA, folder, **DESIGN)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def test_sums_match_a_direct_calculation(fit, folder, large):
    labels = fit.predict(folder).compute().to_numpy(int)
    assert (labels == fit.predict(large)).all()
    used = large.assign(label=labels).dropna(subset="y")
    groups = used.groupby("label")
    assert fit.nobs == len(used)
    assert fit.profile()["n"].to_list() == groups.size().to_list()
    np.testing.assert_allclose(fit.profile()[["y", "x1"]], groups[["y", "x1"]].mean())

    effects, truth = fit.effects(), groups["tau"].mean().to_numpy()
    scored = groups.size().to_numpy() * (1 - fit.record.findings.learned_on / fit.nobs)
    np.testing.assert_allclose(effects.std_error, 2 / np.sqrt(scored), rtol=0.06)
    assert (np.abs(effects.estimate - truth) < 3.5 * effects.std_error).all()
    assert abs(fit.ate().estimate - used["tau"].mean()) < 3.5 * fit.ate().std_error
    assert fit.heterogeneity().p_value < 1e-6

    table, controls = effects.tidy(), used[used["d"] == 0].groupby("label")["y"]
    assert table["n"].to_list() == groups.size().to_list()
    assert fit.diagnostics().tidy()["control_rows"].to_list() == controls.size().to_list()
    np.testing.assert_allclose(table["control_mean"], controls.mean())
    for estimand in ("ATE", "ATT", "overlap"):
        table = fit.effects(estimand=estimand).tidy()
        assert table["share"] @ table["estimate"] == pytest.approx(fit.ate(estimand).estimate)


def test_fresh_rows_validate_it_and_its_own_do_not(fit, large):
    found = fit.validate(make_trial(seed=1).assign(town="a"))
    assert (np.abs(found.estimate - [0, 2]) < 3.5 * found.std_error).all()
    with pytest.raises(cs.CflstatError, match="repeats rows"):
        fit.validate(large[:100_000])


def test_it_prints_saves_reports_and_explains_what_it_lacks(fit, tmp_path):
    fit.save(tmp_path / "fit")
    assert str(cs.load_fit(tmp_path / "fit")) == str(fit)
    fit.report(tmp_path / "fit.html")
    assert "drawn at random" in (tmp_path / "fit.html").read_text()
    with pytest.raises(cs.CflstatError, match="keeps only sums"):
        _ = fit.labels


def test_partitions_do_not_change_the_result(fit, large):
    uneven = dd.from_map(lambda ends: large.iloc[slice(*ends)], [(0, 7), (7, 7), (7, ROWS)])
    again = cs.cfl(FORMULA, uneven, **DESIGN)
    np.testing.assert_allclose(again.effects().covariance, fit.effects().covariance, rtol=1e-5)
    np.testing.assert_allclose(again.effects().estimate, fit.effects().estimate, atol=1e-6)


def test_whole_clusters_are_set_aside_and_widen_the_errors(large):
    rng, site = np.random.default_rng(1), np.arange(ROWS) % 100
    arm = rng.permutation(100)[site] % 2
    data = large.assign(site=site, d=arm, y=arm + rng.normal(size=100)[site] + large["x2"])
    table = dd.from_pandas(data, 3)
    fit = cs.cfl("y ~ x1 + x2", table, **DESIGN | {"cluster": "site", "target": "outcome"})
    aside = draw_learning_rows(table, fit.record.settings).table.series("site").unique()
    assert fit.record.findings.learned_on == data["site"].isin(aside).sum()
    means = data[~data["site"].isin(aside)].groupby("site")[["d", "y"]].mean().groupby("d")["y"]
    assert fit.ate().std_error == pytest.approx(np.sqrt((means.sem() ** 2).sum()), rel=0.2)


def test_strata_use_the_whole_tables_shares_and_one_without_an_arm_is_dropped(large):
    rng, block = np.random.default_rng(2), np.arange(ROWS) * 5 // ROWS
    arm = 1 * (rng.random(ROWS) < np.array([0.1, 0.3, 0.6, 0.9, 0])[block])
    data = large.assign(block=block, d=arm, y=block + 0.5 * arm + large["x2"])
    formula = "y ~ cut(x1, c(-9, median(x1), 9))"
    fit = cs.cfl(formula, dd.from_pandas(data, 4), strata="block", **DESIGN | {"k": 1})
    assert fit.nobs == (block < 4).sum()
    assert abs(fit.ate().estimate - 0.5) < 3.5 * fit.ate().std_error < 0.04


def test_a_small_table_is_fitted_in_memory(small):
    plain, parted = (cs.cfl("y ~ x1", t, **DESIGN) for t in (small, dd.from_pandas(small, 3)))
    assert str(plain) == str(parted)


def test_bad_input(folder, large, tmp_path):
    with pytest.raises(cs.CflstatError, match="absorb= needs all rows"):
        cs.cfl("y ~ x0", folder, treatment="d", absorb="town")
    with pytest.raises(cs.CflstatError, match="needs 20 clusters"):
        cs.cfl("y ~ x0", folder, cluster="town")
    with pytest.raises(cs.CflstatError, match="over 5,000 levels"):
        cs.cfl("y ~ factor(x1)", folder)
    with pytest.raises(cs.CflstatError, match="no column 'x9'"):
        cs.cfl("y ~ x9", folder)
    with pytest.raises(cs.CflstatError, match="Parquet"):
        cs.cfl("y ~ x0", tmp_path)


def test_a_worker_killed_in_mid_run_changes_nothing(client, fit, large, tmp_path):
    def load(start):
        # The first full read of the last partition takes its worker down.
        if start == ROWS - 52_000 and (tmp_path / "read").exists():
            if not (tmp_path / "killed").exists() and get_worker():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
        elif start == ROWS - 52_000:
            (tmp_path / "read").touch()
        return pd.read_pickle(tmp_path / "data").iloc[start : start + 52_000]

    large.to_pickle(tmp_path / "data")
    again = cs.cfl(FORMULA, dd.from_map(load, range(0, ROWS, 52_000), meta=large[:0]), **DESIGN)
    assert (tmp_path / "killed").exists()
    np.testing.assert_allclose(again.effects().estimate, fit.effects().estimate, atol=1e-6)


def test_refits_on_a_cluster_equal_those_on_one_core(client, small):
    fit = cs.cfl("y ~ x0 + x1", small, k=2)
    alone = fit.stability(2).tidy(), fit.sweep([2, 3]).labels
    before = sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    with joblib.parallel_config("dask"):
        shared = fit.stability(2).tidy(), fit.sweep([2, 3]).labels
    assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > before
    for one, other in zip(alone, shared, strict=True):
        pd.testing.assert_frame_equal(one, other)
