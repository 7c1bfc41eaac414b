"""By default a saved fit or a report holds nothing that describes fewer than five people."""

import base64
import re
import zipfile

import numpy as np
import pandas as pd
import pytest

import cflstat as cs


def draw_people(seed, rows=301):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=rows), "d": rng.integers(2, size=rows)})
    data["income"] = rng.lognormal(10, 1.5, rows).round(2)
    data["chance"] = rng.uniform(0.45, 0.55, rows)
    data["y"] = data["x"] + data["d"] * (data["income"] > 2e4) + rng.normal(size=rows)
    data["job"], data["answer"] = rng.choice(["clerk", "nurse", "cook"], (2, rows))
    data["rank"] = pd.Categorical(
        rng.choice(["low", "high"], rows), ["low", "high", "Admiral"], True
    )
    data["payout"], data["prize"] = np.nan, 0.0
    data.loc[7, ["payout", "prize", "x", "y"]] = 123_456.78, 654_321.12, 40.123, 41.987
    data.loc[7, ["job", "answer", "rank"]] = "Astronaut", "Astronaut", "Admiral"
    return data


def numbers_in(path):
    """Every number of a saved fit, from its arrays and from its text."""
    with zipfile.ZipFile(path) as archive:
        text = archive.read("fit.json").decode()
        found = [np.array(re.findall(r"-?\d+\.\d+(?:e-?\d+)?", text), float)]
        arrays = re.findall(r'"array": (\d+), "dtype": "(<f\d)"', text)
        assert len(arrays) == text.count('"<f') > 0
        for at, kind in arrays:
            found.append(np.frombuffer(archive.read(f"arrays/{at}"), kind))
    return np.concatenate(found), text


def page_text(path):
    text = path.read_text()
    pictures = (base64.b64decode(one).decode() for one in re.findall(r'base64,([^"]*)', text))
    labels = (label for svg in pictures for label in re.findall(r">([^<]*)</text", svg))
    return re.sub(r'base64,[^"]*', "", text) + " ".join(labels)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + income + payout + prize + job + rank", {"k": 3}),
        ("y ~ x + income", {"k": 20}),
        ("y ~ x + ns(income, 3) + bs(chance, 5)", {"k": 3}),
        ("y ~ I(income > median(income)) + I(x - median(x))", {"k": 2}),
        ("y ~ cut(income, quantile(income), include.lowest = TRUE) + cut(chance, 3)", {"k": 2}),
        ("answer ~ x + income", {"k": 2}),
        ("rank ~ x + income", {"k": 2}),
        ("y ~ x + income + payout + job", {"treatment": "d", "propensity": "chance"}),
        ("y ~ x + income + prize + rank", {"treatment": "d", "target": "effect"}),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_no_persons_value_or_level_is_saved_or_reported(formula, options, seed, tmp_path):
    data = draw_people(seed)
    fit = cs.cfl(formula, data, **options)
    fit.save(tmp_path / "fit")
    fit.report(tmp_path / "fit.html")
    saved, text = numbers_in(tmp_path / "fit")
    values = data[["x", "y", "income", "chance", "payout", "prize"]].to_numpy().ravel()
    values = values[np.isfinite(values) & (values != values.round())]
    assert not np.isclose(saved[:, None], values, rtol=1e-11, atol=0).any()
    for extreme in (data["income"].max(), 123_456.78, 654_321.12, 654_321.12 / 2, 654_321.12 / 301):
        assert not np.isclose(saved, extreme, rtol=1e-4, atol=0).any()
    page = page_text(tmp_path / "fit.html")
    for secret in ("Astronaut", "Admiral", f"{data['income'].max():.3g}"):
        assert secret not in text + page
    assert not re.search(r"40\.12|41\.99|123,457|654,321", page)
    loaded = cs.load_fit(tmp_path / "fit")
    assert loaded.profile()["n"].min() >= 5
    assert loaded.predict(data.drop(index=7)).equals(fit.labels.drop(index=7))


def test_a_loaded_fit_treats_a_rare_level_as_the_fit_did(tmp_path):
    data = draw_people(0)
    (fit := cs.cfl("y ~ x + job", data, k=3)).save(tmp_path / "fit")
    with pytest.warns(cs.CflstatWarning, match="'Astronaut', which were rare or absent"):
        assert cs.load_fit(tmp_path / "fit").predict(data).equals(fit.predict(data))
    with pytest.raises(cs.CflstatError, match="never saw: 'Nurse'"):
        cs.load_fit(tmp_path / "fit").predict(data.replace("nurse", "Nurse").drop(index=7))


def test_in_a_panel_people_are_counted_and_not_rows(tmp_path):
    data = draw_people(0, 100).loc[np.repeat(range(100), 8)].reset_index(names="person")
    data["y"] += np.random.default_rng(0).normal(size=800)
    cs.cfl("y ~ x + income + job", data, cluster="person", k=2).save(tmp_path / "fit")
    saved, text = numbers_in(tmp_path / "fit")
    assert "Astronaut" not in text
    assert not np.isin(saved, data[["income", "x"]]).any()


def test_a_group_too_small_to_avoid_is_blanked_with_the_total(tmp_path):
    data = pd.DataFrame({"g": [0] * 30 + [1] * 30 + [9] * 2, "y": np.arange(62.0) ** 2})
    (fit := cs.cfl("y ~ g", data, k=3)).save(tmp_path / "fit")
    assert fit.profile()["y"].iloc[2] == data["y"][60:].mean()
    saved, _ = numbers_in(tmp_path / "fit")
    assert not np.isin(saved, [data["y"][60:].mean(), data["y"].mean()]).any()
    fit.save(tmp_path / "whole", include_data=True)
    assert cs.load_fit(tmp_path / "whole").profile().equals(fit.profile())


def test_an_extreme_that_predict_needs_is_not_saved_unasked(tmp_path):
    data = draw_people(0)
    fit = cs.cfl("y ~ x + I(income / max(income))", data, k=2)
    profile = fit.profile()
    scaled = data["income"] / data["income"].max()
    assert profile["I(income / max(income))"] @ profile["share"] == pytest.approx(scaled.mean())
    with pytest.raises(cs.CflstatError, match="one person's value.*include_model=False"):
        fit.save(tmp_path / "fit")
    fit.save(tmp_path / "fit", include_model=False)
    assert data["income"].max() not in numbers_in(tmp_path / "fit")[0]
    with pytest.raises(cs.CflstatError, match="one person's value"):
        cs.cfl("y ~ x + I(income == median(income))", data, k=2).save(tmp_path / "fit")


def test_a_matchs_report_names_no_rare_level(tmp_path):
    match = cs.match("d ~ x + job + prize", draw_people(0), caliper=1)
    match.report(tmp_path / "match.html", ["y", "answer"])
    page = page_text(tmp_path / "match.html")
    assert "job=nurse" in page
    assert "Astronaut" not in page


def test_schools_of_a_few_classes_are_no_rare_levels(small):
    data = small.assign(room=small.index // 10, school=small.index // 30)
    data["y"] += 10 * (data["school"] % 2)
    fit = cs.cfl("y ~ factor(school)", data, cluster="room", k=2)
    assert (fit.labels == 1 + data["school"] % 2).all()
