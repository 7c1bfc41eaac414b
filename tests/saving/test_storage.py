import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import AgglomerativeClustering
from sklearn.linear_model import Ridge

import cflstat as cs
from cflstat.data.table import Table


@pytest.fixture
def saved(trial_fit, tmp_path):
    trial_fit.save(tmp_path / "fit.cfl")
    return tmp_path / "fit.cfl"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    entries["fit.json"] = change(entries["fit.json"].decode())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)


def test_results_and_predictions_survive(saved, trial_fit, trial):
    loaded = cs.load_fit(saved)
    assert str(loaded) == str(trial_fit)
    assert loaded.predict(trial).equals(trial_fit.labels)
    for question in ("contrasts", "diagnostics", "balance", "overlap", "bootstrap", "detectable"):
        pd.testing.assert_frame_equal(*(getattr(f, question)().tidy() for f in (loaded, trial_fit)))


def test_no_row_is_saved_unless_asked(saved, trial):
    content = saved.read_bytes()
    assert len(content) < 40_000
    assert not any(value.tobytes() in content for value in trial["y"].to_numpy())
    with pytest.raises(cs.CflstatError, match="include_data=True"):
        _ = cs.load_fit(saved).labels


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"p{at}" for at in range(300)], name="person"),
        pd.date_range("2020", periods=300, tz="Europe/Paris"),
        pd.period_range("2020", periods=300, freq="M"),
        pd.MultiIndex.from_product([range(100), list("abc")], names=["home", None]),
    ],
    ids=lambda index: type(index).__name__,
)
def test_with_data_every_question_can_be_asked(small, index, tmp_path):
    data = small.set_axis(index)
    fit = cs.cfl("y ~ poly(x0, 2) + x1", data, treatment="d")
    fit.save(tmp_path / "fit", include_data=True)
    loaded = cs.load_fit(tmp_path / "fit")
    assert loaded.heldout_labels.equals(fit.heldout_labels)
    assert loaded.membership.equals(fit.membership)
    assert loaded.effects("x2", data=data).tidy().equals(fit.effects("x2").tidy())


def test_a_users_partitioner_is_saved_but_a_learner_is_refused(small, tmp_path):
    fit = cs.cfl("y ~ x0 + x1", small, partitioner=AgglomerativeClustering(3))
    fit.save(tmp_path / "fit")
    assert cs.load_fit(tmp_path / "fit").predict(small).equals(fit.labels)

    fit = cs.cfl("y ~ x0 + x1", small, learner=Ridge(), k=2)
    with pytest.raises(cs.CflstatError, match="include_model=False"):
        fit.save(tmp_path / "fit")
    fit.save(tmp_path / "fit", include_model=False)
    assert str(cs.load_fit(tmp_path / "fit")) == str(fit)


def test_loading_and_predicting_need_no_torch(saved):
    code = (
        "import sys, pandas, cflstat; fit = cflstat.load_fit(sys.argv[1]);"
        "row = pandas.DataFrame({'x0': [0], 'x1': [2], 'x2': [0]});"
        "print(fit.predict(row)[0], 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, saved], text=True) == "2 False\n"


def test_an_interrupted_save_leaves_the_old_file_whole(saved, trial_fit, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = saved.read_bytes()
    monkeypatch.setattr("os.fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        trial_fit.save(saved, include_data=True)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_damage_anywhere_is_refused_or_harmless(saved, trial_fit):
    content, refusals = saved.read_bytes(), 0
    for at in np.random.default_rng(0).integers(len(content), size=40):
        for broken in (content[:at], content[:at] + bytes([content[at] ^ 85]) + content[at + 1 :]):
            saved.write_bytes(broken)
            try:
                assert str(cs.load_fit(saved)) == str(trial_fit)
            except cs.CflstatError as error:
                refusals += "damaged" in str(error)
    assert refusals > 60


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: json.dumps({**json.loads(text), "version": 99}), "newer cflstat.*Upgrade"),
        (lambda text: text.replace('["x0"]', '["exec(x0)"]'), "do not allow the function exec"),
        (lambda text: text.replace('"kind": "effect"', '"kind": "Popen"'), "damaged"),
        (lambda text: text.replace('"study"', '"other"'), "damaged"),
        (lambda text: text.replace('"cflstat"', '"other"'), "damaged"),
        (lambda text: text.replace('"dummy_value": 2', '"dummy_value": 1'), "encodes.*otherwise"),
        (lambda text: text.replace('"coding": "number"', '"coding": "lookup"'), "encodes"),
        (lambda text: text.replace("<f8", "|O"), "damaged"),
    ],
)
def test_a_newer_or_tampered_file_is_refused(saved, change, message):
    rewrite(saved, change)
    with pytest.raises(cs.CflstatError, match=message):
        cs.load_fit(saved)


def test_bad_paths_are_named(trial_fit, tmp_path):
    with pytest.raises(cs.CflstatError, match="Cannot open.*No such file"):
        cs.load_fit(tmp_path / "absent")
    with pytest.raises(cs.CflstatError, match="Cannot save"):
        trial_fit.save(tmp_path / "absent" / "fit")


@pytest.mark.parametrize("name", ["outcome", "effect", "panel"])
def test_fits_of_format_1_open_whole(name):
    """The files hold simulated rows. Never regenerate them: a new format adds its own."""
    folder = Path(__file__).parents[1] / "fixtures"
    fit, data = cs.load_fit(folder / f"format1-{name}.cfl"), pd.read_csv(folder / "format1.csv")
    expected = json.loads((folder / "format1.json").read_text())[name]
    assert fit.predict(data).to_list() == data[f"{name}_label"].to_list()
    assert fit.rules().tidy()["rule"].to_list() == expected["rules"]
    assert fit.effects().estimate == pytest.approx(expected["effects"])
    assert fit.effects().std_error == pytest.approx(expected["std_errors"])
    assert fit.heterogeneity().p_value == pytest.approx(expected["p_value"])
    if name != "outcome":  # saved with their rows
        assert fit.labels.to_list() == data[f"{name}_label"].to_list()
        assert fit.projection("x1", data=data).estimate == pytest.approx(expected["projection"])
        assert fit.heldout_labels.isna().sum() == len(data) // 10
        assert np.isfinite(fit.effects(by="I(x1 > 0)", data=data).estimate).all()
    for text in (str(fit), str(fit.effects())):
        assert "stored by cflstat 0.1" in " ".join(text.split())


def test_a_fit_of_format_1_keeps_its_numbers_and_its_note_when_saved_again(tmp_path):
    old = cs.load_fit(Path(__file__).parents[1] / "fixtures" / "format1-effect.cfl")
    old.save(tmp_path / "fit", include_data=True)
    again = cs.load_fit(tmp_path / "fit")
    assert str(again) == str(old)
    assert again.interaction_test().p_value == pytest.approx(1.1232950029527948e-09)  # as 0.1 gave
    assert again.heldout_labels.equals(old.heldout_labels)


def test_heldout_labels_of_a_users_learner_survive_saving(small, tmp_path):
    fit = cs.cfl("y ~ x0 + x1", small, treatment="d", learner=Ridge())
    fit.save(tmp_path / "fit", include_data=True, include_model=False)
    assert cs.load_fit(tmp_path / "fit").heldout_labels.equals(fit.heldout_labels)


def test_a_formula_of_format_1_keeps_the_meaning_that_it_was_fitted_with():
    """Its expressions had Python's precedence, and its own splines, cuts and rounding."""
    folder = Path(__file__).parents[1] / "fixtures"
    fit, data = (
        cs.load_fit(folder / "format1-formula.cfl"),
        pd.read_csv(folder / "format1-formula.csv"),
    )
    assert fit.predict(data).to_list() == data["label"].to_list()
    assert fit.predict(data[:3]).to_list() == data["label"][:3].to_list()
    columns = fit.record.settings.formula.covariate_columns(Table(data))
    for now, then in zip(columns, fit.record.rows.sample.covariates, strict=True):
        assert now.name == then.name
        if then.levels is None:
            np.testing.assert_allclose(now.values, then.values, atol=1e-12)
