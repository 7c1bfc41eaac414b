"""One column model: a table is the same whichever way it arrives."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import cflstat as cs
from cflstat.data.formula.model import parse_formula
from cflstat.data.formula.options import named_columns
from cflstat.data.sample import build_sample
from cflstat.data.study import describe_study
from cflstat.data.table import Table

ROWS = 120


def draw_table(seed):
    rng = np.random.default_rng(seed)

    def holed(values, dtype=None):
        return pd.Series(values, dtype=dtype).mask(rng.random(ROWS) < 0.1)

    def factor(levels, ordered):
        return holed(pd.Categorical(rng.choice(levels, ROWS), rng.permutation(levels), ordered))

    return pd.DataFrame(
        {
            "y": holed(rng.normal(size=ROWS)),
            "arm": holed(rng.choice(["none", "Training"], ROWS)),
            "id": holed(1_200_000_000_000_000_000 + rng.integers(30, size=ROWS), "Int64"),
            "count": holed(rng.integers(-5, 5, ROWS), "Int64"),
            "flag": holed(rng.random(ROWS) < 0.5, "boolean"),
            "text": holed(rng.choice(["b", "C", "a", "größe", "it's"], ROWS)),
            "day": holed(
                pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(99, size=ROWS), "D")
            ),
            "rank": factor(["low", "mid", "high"], True),
            "kind": factor(["x", "y", "z"], False),
        }
    )


def sample_of(data, without=()):
    table = Table(data)
    study = describe_study(table, treatment="arm", cluster="id")
    formula = parse_formula(" - ".join(["y ~ .", *without]), table, study.columns)
    sample, account = build_sample(
        table, study, formula.outcome_columns(table), formula.covariate_columns(table)
    )
    columns = (*sample.outcomes, sample.treatment, *sample.covariates)
    described = {
        c.name: (c.levels, c.ordered, np.nan_to_num(c.values, nan=-7).tolist()) for c in columns
    }
    return described, sample.rows.tolist(), sample.clusters.tolist(), account


def through(path, write):
    write(path)
    return cs.read(path)


@pytest.mark.parametrize("seed", range(5))
def test_one_table_gives_one_sample_by_every_route(seed, tmp_path):
    data = draw_table(seed)
    arrow = pa.Table.from_pandas(data).replace_schema_metadata()
    ranks = pl.Enum(list(data["rank"].cat.categories))
    polars = pl.from_arrow(arrow).with_columns(pl.col("rank").cast(pl.String).cast(ranks))
    routes = {
        "Arrow": (arrow, []),
        "Arrow in chunks": (pa.concat_tables([arrow[:50], arrow[50:]]), []),
        "Arrow in pandas": (arrow.to_pandas(types_mapper=pd.ArrowDtype), []),
        "objects": (data.astype(dict.fromkeys(["id", "count", "flag", "text"], object)), []),
        "Parquet": (through(tmp_path / "a.parquet", data.to_parquet), []),
        "Arrow's Parquet": (
            through(tmp_path / "b.parquet", lambda p: pq.write_table(arrow, p)),
            [],
        ),
        # These two have no way to state the order of such levels.
        "polars": (polars, ["kind"]),
        "CSV": (
            through(tmp_path / "a.csv", lambda p: data.to_csv(p, index=False)),
            ["kind", "rank"],
        ),
    }
    for name, (table, without) in routes.items():
        assert sample_of(table, without) == sample_of(data, without), name


@pytest.mark.parametrize("seed", range(3))
def test_and_through_r(r, seed, tmp_path):
    data = draw_table(seed)
    in_r = cs.to_r(data)
    assert r("function(d) class(d$id)")(in_r)[0] == "integer64"
    r("saveRDS")(in_r, str(tmp_path / "a.rds"))
    assert sample_of(cs.read(tmp_path / "a.rds")) == sample_of(data)
    assert sample_of(in_r, ["text"]) == sample_of(data, ["text"])
    in_order = r("function(d) levels(factor(d$text))")(in_r)
    assert sample_of(in_r)[0]["text"][0] == tuple(in_order)


LABELS = {
    "sex": {1: "male", 2: "female"},
    "days": {0: "never", 1: "monthly", 4: "weekly", 30: "daily"},
    "site": {1: "north", 2: "north", 3: "south"},
    "score": {-99: "Refused", 10: "best"},
}
CODES = pd.DataFrame(
    {"sex": [1, 2, 2, 1], "days": [0, 30, 4, 1], "site": [1, 2, 3, 3], "score": [3, -99, 10, 5]}
)


@pytest.fixture(params=["dta", "sav", "parquet", "R", "rds"])
def labelled(request, tmp_path):
    kind = request.param
    ending = kind if kind == "sav" else "dta"
    write = getattr(pyreadstat, f"write_{ending}")
    write(CODES, str(path := tmp_path / f"a.{ending}"), variable_value_labels=LABELS)
    if kind == "parquet":
        return through(tmp_path / "a.parquet", cs.read(path).to_parquet)
    if kind in ("R", "rds"):
        r = request.getfixturevalue("r")
        found = r("haven::read_dta")(str(path))
        return (
            found
            if kind == "R"
            else through(tmp_path / "a.rds", lambda p: r("saveRDS")(found, str(p)))
        )
    return cs.read(path)


def test_a_labelled_column_has_both_codes_and_labels(labelled):
    def values(text):
        return named_columns(text, Table(labelled))[0].values

    for text in ("sex == 2", "sex == 'female'", "sex %in% c(2, 3)", "sex > 1", "sex - 1"):
        assert values(text).tolist() == [0, 1, 1, 0], text
    assert values("as.numeric(days)").tolist() == [0, 30, 4, 1]
    with pytest.raises(cs.CflstatError, match="is a factor"):
        values("as.numeric(factor(days))")
    assert values("days >= 'weekly'").tolist() == [0, 1, 1, 0]
    assert Table(labelled).factor("site").levels == ("north (1)", "north (2)", "south")
    assert values("score == 'best'").tolist() == [0, 0, 1, 0]
    np.testing.assert_array_equal(values("ifelse(score < 0, NA, score)"), [3, np.nan, 10, 5])
    for text in ("score", "I(score)", "score > 4", "ifelse(score < 0, NA, score - mean(score))"):
        with pytest.raises(cs.CflstatError, match=r"-99 \('Refused'\).*missing="):
            values(text)
    with pytest.raises(cs.CflstatError, match="'3' is no level of 'sex'"):
        values("sex == 3")


def test_missing_declares_codes_in_every_format(tmp_path):
    pyreadstat.write_dta(CODES, str(path := tmp_path / "a.dta"), variable_value_labels=LABELS)
    for missing in (-99, [-99, -88], {"score": -99}, "-99"):
        found = named_columns("score", Table(cs.read(path, missing=missing)))[0].values
        np.testing.assert_array_equal(found, [3, np.nan, 10, 5])
    assert cs.read(path, missing={"score": 3})["site"].notna().all()


def test_codes_that_have_lost_their_labels_are_not_guessed(tmp_path):
    codes = CODES[["sex", "days"]]
    pyreadstat.write_dta(codes, str(path := tmp_path / "a.dta"), variable_value_labels=LABELS)
    for text in ("sex == 2", "as.numeric(days)"):
        with pytest.raises(cs.CflstatError, match="no level|is a factor"):
            named_columns(text, Table(pd.read_stata(path)))


def test_ids_that_floats_have_rounded_are_refused(small):
    for ids in (
        1.2e18 + small.index // 3,
        (2e7 + small.index // 3).astype("float32"),
        3.606e11 + small.index // 30 * 1e6,
    ):
        with pytest.raises(cs.CflstatError, match="may have merged"):
            cs.cfl("y ~ x0", small.assign(id=ids), treatment="d", cluster="id")


def test_dates_reach_the_year_9999_and_name_their_groups(small):
    days = [datetime.date(2020, 1, 31), datetime.date(9999, 12, 31)]
    data = small.assign(end=pd.Series(days * 150, dtype=object))
    for table in (data, pa.Table.from_pandas(data)):
        fit = cs.cfl("y ~ x0 + end", table, treatment="d", propensity="design")
        assert fit.effects(by="end").tidy()["group"].to_list() == ["2020-01-31", "9999-12-31"]


def test_r_files_keep_every_kind_of_column(r, tmp_path):
    r("""function(path) {
        d <- data.frame(a = 1:3, a = c(4, 5, 6), check.names = FALSE)
        d$big <- bit64::as.integer64(c("52000", NA, "1200000000000000001"))
        d$series <- ts(c(7, 8, 9), start = 2000)
        d$clock <- as.POSIXlt(c("2020-07-01 12:00:00", NA, "2020-01-01 12:00:00"), "Europe/Paris")
        d$span <- as.difftime(c(1, 2, 36), units = "hours")
        d$scaled <- scale(1:3)
        d$asked <- addNA(factor(c("u", NA, "u")))
        d$cells <- array(c(1, 2, 3))
        d$end <- as.Date("9999-12-31")
        d$latin <- iconv("gr\\u00f6\\u00dfe", "UTF-8", "latin1")
        names(d)[2] <- "a"
        helper <- function(x) x + 1
        save(helper, d, file = path)
    }""")(str(tmp_path / "a.RData"))
    found = cs.read(tmp_path / "a.RData")
    assert found["a"].to_numpy().tolist() == [[1, 4], [2, 5], [3, 6]]
    assert found["big"].dropna().to_list() == [52_000, 1_200_000_000_000_000_001]
    assert found["series"].to_list() == [7, 8, 9]
    assert found["clock"].dt.hour.dropna().to_list() == [12, 12]
    assert found["span"].iloc[2] == pd.Timedelta(hours=36)
    assert found["scaled"].to_list() == [-1, 0, 1]
    assert found["asked"].to_list() == ["u", "<NA>", "u"]
    assert found["cells"].to_list() == [1, 2, 3]
    assert (found["end"].dt.year == 9999).all()
    assert (found["latin"] == "größe").all()


def arms_of(small, arms, labels=None, **options):
    data = small.assign(d=pd.Series(arms).take(small["d"]).array)
    data.attrs["value_labels"] = {"d": labels or {}}
    test = cs.interaction_test("y ~ 1", data, treatment="d", groups="x1 > 0", **options)
    assert test.effects.estimate[1] > 1
    return test.effects.tidy()["contrast"][0]


@pytest.mark.parametrize(
    ("arms", "labels", "options"),
    [
        (["none", "Training"], None, {}),
        (["Usual care", "Coaching"], None, {}),
        (["wait-list", "course"], None, {}),
        (["regular", "Intervention"], None, {}),
        (["No", "Aided"], None, {}),
        (["C", "T"], None, {}),
        ([-1, 1], None, {}),
        ([2, 1], {1: "Yes", 2: "No"}, {}),
        ([2, 1], {1: "1. Treatment", 2: "2. Control group"}, {}),
        ([2, 1], {1: "red", 2: "blue"}, {"reference": "blue"}),
        ([2, 1], None, {"reference": 2}),
        ([False, True], None, {"reference": 0}),
        (pd.Categorical(["old", "new"], ["old", "new"]), None, {}),
    ],
)
def test_the_control_arm_is_found(small, arms, labels, options):
    assert arms_of(small, arms, labels, **options) == f"{arms[1]} - {arms[0]}"


@pytest.mark.parametrize(
    ("arms", "labels", "message"),
    [
        (["B", "A"], None, "unclear.*reference="),
        ([2, 1], None, "unclear.*reference="),
        (["placebo", "none"], None, "unclear"),
        ([2, 1], {1: "red", 2: "blue"}, "unclear"),
        ([-99, 1], None, "'-99'.*code for a missing value"),
        ([0, 99], None, "'99'.*code for a missing value"),
    ],
)
def test_an_unclear_control_arm_is_refused(small, arms, labels, message):
    with pytest.raises(cs.CflstatError, match=message):
        arms_of(small, arms, labels)


def test_an_alphabetical_factor_gives_its_first_level_aloud(small):
    with pytest.warns(cs.CflstatWarning, match="taken to be 'A'"):
        assert arms_of(small, pd.Categorical(["A", "B"])) == "B - A"


def test_every_table_names_its_contrast(small):
    data = small.assign(d=np.where(small["d"], "Training", "none"))
    fit, match = cs.cfl("y ~ x0 + x1", data, treatment="d"), cs.match("d ~ x0", data, caliper=1)
    test = cs.interaction_test("y ~ 1", data, treatment="d", groups="x1 > 0")
    questions = (
        "effects ate contrasts bootstrap quantile_effects detectable sensitivity diagnostics"
    )
    results = [getattr(fit, name)() for name in (*questions.split(), "balance")]
    results += [fit.projection("x1"), fit.policy_value(1), test.coefficients, test.effects]
    results += [match.effect("y"), match.balance(), match.account(), match.rosenbaum("y")]
    for result in results:
        assert "Training - none" in cs.table(result, "latex"), result.title


def test_labels_do_not_outlive_a_recoding(small, tmp_path):
    labels = {"d": {1: "Control", 2: "Coaching"}}
    pyreadstat.write_dta(
        small.assign(d=small["d"] + 1),
        str(path := tmp_path / "a.dta"),
        variable_value_labels=labels,
    )
    first, second = cs.read(path), cs.read(path, labels=False)
    first["d"], second["d"] = 1 * (first["d"] == "Coaching"), second["d"] - 1
    for data in (first, second):
        test = cs.interaction_test("y ~ 1", data, treatment="d", groups="x1 > 0")
        assert test.effects.tidy()["contrast"][0] == "1 - 0"
        with pytest.raises(cs.CflstatError, match="holds numbers"):
            named_columns("d == 'Control'", Table(data))


@pytest.mark.parametrize("text", ["Does not apply", "Not sure", "RF", "Weiß nicht"])
def test_a_code_beyond_a_scale_is_no_point_on_it(text):
    data = pd.DataFrame({"q": [1, 2, 4, 7, 8]})
    data.attrs["value_labels"] = {"q": {1: "Low", 7: "High", 8: text}}
    with pytest.raises(cs.CflstatError, match="mean no answer"):
        Table(data).column("q")
    data.attrs["value_labels"] = {"q": {1: "Low", 4: "Not sure", 8: "High"}}
    assert Table(data).column("q").values.sum() == 22


def test_the_order_of_levels_is_remembered(small, tmp_path):
    school = pd.cut(small["x0"], [-9, 0, 1, 9], labels=["none", "hs", "ba"])
    fit = cs.cfl("x0 ~ x1 + I(school >= 'hs')", small.assign(school=school), k=2)
    fit.save(tmp_path / "fit")
    for other in (school.astype(str), pd.Categorical(school.astype(str), ordered=True)):
        assert cs.load_fit(tmp_path / "fit").predict(small.assign(school=other)).equals(fit.labels)


def test_integers_of_128_bits_are_exact():
    ids = pl.Series([10**30, 10**30 + 1, None], dtype=pl.Int128)
    assert Table(pl.DataFrame({"id": ids})).factor("id").codes.tolist() == [0, 1, -1]


def test_times_are_those_of_their_own_zone():
    times = pd.Series(pd.date_range("2020-01-01 22:30", periods=3, tz="America/New_York"))
    table = Table(pd.DataFrame({"at": times}))
    for text in ("at > '2020-01-03'", "at >= as.Date('2020-01-03')", "as.Date(at) == '2020-01-03'"):
        assert named_columns(text, table)[0].values.tolist() == [0, 0, 1], text
    assert table.factor("at").levels[0] == "2020-01-01 22:30:00"


def test_a_number_that_names_a_folders_parts_stays_a_number(small, tmp_path):
    data = small.assign(year=2000 + small.index // 60)
    data.to_parquet(tmp_path / "parts", partition_cols=["year"])
    profiles = (cs.cfl("y ~ x0 + year", one, k=2).profile() for one in (tmp_path / "parts", data))
    pd.testing.assert_frame_equal(*profiles)
