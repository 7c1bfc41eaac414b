import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.linear_model import Ridge

import cflstat as cs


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


def test_heldout_labels_of_a_users_learner_survive_saving(small, tmp_path):
    fit = cs.cfl("y ~ x0 + x1", small, treatment="d", learner=Ridge())
    fit.save(tmp_path / "fit", include_data=True, include_model=False)
    assert cs.load_fit(tmp_path / "fit").heldout_labels.equals(fit.heldout_labels)


def test_an_archive_that_expands_far_beyond_its_size_is_refused(saved):
    with zipfile.ZipFile(saved, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(20_000_000))
    with pytest.raises(cs.CflstatError, match="damaged"):
        cs.load_fit(saved)


def test_saving_twice_gives_the_same_bytes(saved, trial_fit, tmp_path):
    trial_fit.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


def test_a_loaded_fit_that_cannot_relearn_its_labels_is_saved_again(small, tmp_path):
    """Release 0.1 stored no held-out labels without a treatment."""
    fit = cs.cfl("y ~ x0", small, partitioner=KMeans(2))
    cs.Fit(fit.record).save(tmp_path / "fit", include_data=True)
    assert cs.load_fit(tmp_path / "fit").labels.equals(fit.labels)


def test_every_result_from_the_numbers_of_release_0_1_says_so():
    old = cs.load_fit(Path(__file__).parents[1] / "fixtures" / "format1-effect.cfl")
    for question in ("heterogeneity", "interaction_test", "contrasts", "bootstrap", "detectable"):
        assert "cflstat 0.1" in " ".join(getattr(old, question)().notes)
