"""Files that earlier code wrote. Never regenerate them: a new format adds its own.

They hold simulated rows. Release 0.1 wrote those named format1 and release-0.1.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cflstat as cs
from cflstat.bridge import objects
from cflstat.data.table import Table

FOLDER = Path(__file__).parents[1] / "fixtures"


def labels_of(fit, data):
    return "".join(map(str, fit.predict(data)))


@pytest.mark.parametrize("name", ["network", "patterns", "formula", "instrument", "panel"])
def test_fits_of_format_2_predict_and_estimate_as_they_did(name):
    fit, data = cs.load_fit(FOLDER / f"format2-{name}.cfl"), pd.read_csv(FOLDER / "format2.csv")
    expected = json.loads((FOLDER / "format2.json").read_text())[name]
    assert labels_of(fit, data) == expected["labels"]
    model, first_rows = fit.record.model, Table(data[: len(expected["points"])])
    features = model.encoder.transform(fit.record.settings.formula.covariate_columns(first_rows))
    norms = np.linalg.norm(features.dense, axis=0)
    np.testing.assert_allclose(norms, expected["input_norms"], atol=1e-4)
    points = model.grouping.predictor.embed(features)
    np.testing.assert_allclose(points, expected["points"], atol=1e-4)
    if name != "network":  # it has no treatment
        assert fit.effects().estimate == pytest.approx(expected["effects"])
        assert fit.effects().std_error == pytest.approx(expected["std_errors"])
        assert fit.heterogeneity().p_value == pytest.approx(expected["p_value"])
    if name in ("instrument", "panel"):  # saved with their rows
        assert fit.projection("v", data=data).estimate == pytest.approx(expected["projection"])


def test_a_match_of_format_2_gives_the_effect_that_it_did():
    expected = json.loads((FOLDER / "format2.json").read_text())["match"]
    match = objects.revive((FOLDER / "format2-match.state").read_bytes(), "cfl_match")
    match = objects.with_columns(match, pd.read_csv(FOLDER / "format2.csv", usecols=["y"]))
    assert match.weights[:9].tolist() == pytest.approx(expected["weights"])
    assert match.effect("y").estimate == pytest.approx(expected["effect"])


@pytest.mark.parametrize("name", ["instrument", "withheld"])
def test_fits_of_release_0_1_keep_their_reasons_and_their_interaction_test(name):
    fit = cs.load_fit(FOLDER / f"release-0.1-{name}.cfl")
    data = pd.read_csv(FOLDER / "release-0.1.csv")
    expected = json.loads((FOLDER / "release-0.1.json").read_text())[name]
    assert labels_of(fit, data) == expected["labels"]
    assert fit.effects().estimate == pytest.approx(expected["effects"], nan_ok=True)
    assert fit.effects().tidy()["withheld"].to_list() == expected["withheld"]
    assert fit.ate().estimate == pytest.approx(expected["ate"])
    assert fit.interaction_test().p_value == pytest.approx(expected["interaction_p_value"])
    assert set(expected["interaction_notes"]) <= set(fit.interaction_test().notes)
    if name == "instrument":  # in pairs, and saved with its rows
        assert fit.projection("x", data=data).estimate == pytest.approx(expected["projection"])
        assert fit.record.rows.scores.reduced_form.blocked


@pytest.mark.parametrize("name", ["outcome", "effect", "panel"])
def test_fits_of_format_1_open_whole(name):
    fit, data = cs.load_fit(FOLDER / f"format1-{name}.cfl"), pd.read_csv(FOLDER / "format1.csv")
    expected = json.loads((FOLDER / "format1.json").read_text())[name]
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
    old = cs.load_fit(FOLDER / "format1-effect.cfl")
    old.save(tmp_path / "fit", include_data=True)
    again = cs.load_fit(tmp_path / "fit")
    assert str(again) == str(old)
    assert again.interaction_test().p_value == pytest.approx(1.1232950029527948e-09)  # as 0.1 gave
    assert again.heldout_labels.equals(old.heldout_labels)


def test_a_formula_of_format_1_keeps_the_meaning_that_it_was_fitted_with():
    """Its expressions had Python's precedence, and its own splines, cuts and rounding."""
    fit, data = (
        cs.load_fit(FOLDER / "format1-formula.cfl"),
        pd.read_csv(FOLDER / "format1-formula.csv"),
    )
    assert fit.predict(data).to_list() == data["label"].to_list()
    assert fit.predict(data[:3]).to_list() == data["label"][:3].to_list()
    columns = fit.record.settings.formula.covariate_columns(Table(data))
    for now, then in zip(columns, fit.record.rows.sample.covariates, strict=True):
        assert now.name == then.name
        if then.levels is None:
            np.testing.assert_allclose(now.values, then.values, atol=1e-12)
