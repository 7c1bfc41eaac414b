import warnings

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import cflstat as cs

CLEAN = "name,age,pay\nAna,31,1.5\nBo,NA,20.25\nCy,47,-3\n"
TABLE = pd.DataFrame(
    {"name": ["Ana", "Bo", "Cy"], "age": [31, np.nan, 47], "pay": [1.5, 20.25, -3]}
)


def assert_clean(frame):
    assert list(frame.columns) == list(TABLE.columns)
    assert frame["name"].to_list() == TABLE["name"].to_list()
    np.testing.assert_array_equal(frame[["age", "pay"]].astype(float), TABLE[["age", "pay"]])


def saved(tmp_path, text, name="data.csv", encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return tmp_path / name


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, {}),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", ";").replace(".", ","), {"decimal": ","}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        ("Pay survey\n\n" + CLEAN, {}),
        ("Pay survey,,\n" + CLEAN, {"skip": 1}),
        (CLEAN.replace("Bo", "\n,,\nBo") + "\n\n", {}),
        (CLEAN.replace("NA", "."), {}),
        (CLEAN.replace("NA", "-99"), {"missing": "-99"}),
        (CLEAN.replace("Ana", " Ana ").replace("age", " age"), {}),
    ],
)
def test_text_as_people_save_it(tmp_path, text, options):
    assert_clean(cs.read(saved(tmp_path, text), **options))


def test_every_format(tmp_path):
    writers = {
        "XLSX": lambda path: TABLE.to_excel(path, index=False, engine="openpyxl"),
        "parquet": TABLE.to_parquet,
        "dta": lambda path: TABLE.to_stata(path, write_index=False),
        "sav": lambda path: pyreadstat.write_sav(TABLE, path),
        "csv.gz": lambda path: TABLE.to_csv(path, index=False),
    }
    for ending, write in writers.items():
        write(path := tmp_path / f"data.{ending}")
        assert_clean(cs.read(path))


def test_r_files(r, tmp_path):
    save = r("""function(rds, rda) {
        one <- data.frame(name = c("Ana", "Bo", "Cy"), age = c(31L, NA, 47L))
        one$pay <- c(1.5, 20.25, -3)
        saveRDS(one, rds)
        two <- data.frame(day = as.Date(c("2020-01-02", NA)), f = factor(c("NA", NA)))
        two$job <- haven::labelled_spss(c(2, 9), c(paid = 2, refused = 9), na_values = 9)
        save(one, two, file = rda)
    }""")
    save(str(tmp_path / "a.rds"), str(tmp_path / "a.RData"))
    assert_clean(cs.read(tmp_path / "a.rds"))
    with pytest.raises(cs.CflstatError, match="'one', 'two'. Name one with table="):
        cs.read(tmp_path / "a.RData")
    two = cs.read(tmp_path / "a.RData", table="two")
    assert two.iloc[0].to_list() == [pd.Timestamp("2020-01-02"), "NA", "paid"]
    assert two.iloc[1].isna().all()


@pytest.mark.parametrize("ending", ["dta", "sav"])
def test_value_labels_and_missing_codes(tmp_path, ending):
    code, path = "a" if ending == "dta" else 9, tmp_path / f"data.{ending}"
    frame = pd.DataFrame({"job": [1, 2, code, 1], "score": [0, 3, 7, 10]})
    labels = {"job": {1: "paid", 2: "none"}, "score": {0: "worst", 10: "best"}}
    missing = {"missing_user_values" if ending == "dta" else "missing_ranges": {"job": [code]}}
    getattr(pyreadstat, f"write_{ending}")(frame, path, variable_value_labels=labels, **missing)
    found = cs.read(path)
    assert found["job"].cat.codes.to_list() == [0, 1, -1, 0]
    assert list(found["job"].cat.categories) == ["paid", "none"]
    assert found["score"].to_list() == [0, 3, 7, 10]
    assert found.attrs["missing_codes"] == {"job": {str(code): 1}}
    assert cs.read(path, labels=False)["job"].dropna().to_list() == [1, 2, 1]


def test_numbers_never_become_a_factor_in_silence(tmp_path, small):
    small.to_csv(tmp_path / "data.csv", sep=";", decimal=",", index=False)
    with pytest.warns(cs.CflstatWarning, match="decimal=','"):
        data = cs.read(tmp_path / "data.csv")
    with pytest.raises(cs.CflstatError, match="numbers stored as text"):
        cs.cfl("y ~ x0", data)


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%d.%m.%y", "%d %b %Y", "%B %d, %Y", "%d%b%Y"])
def test_dates_never_become_a_factor_in_silence(tmp_path, small, spelling):
    days = pd.Series(pd.date_range("2020-01-01", periods=10).repeat(30))
    small.assign(day=days.dt.strftime(spelling), iso=days).to_csv(tmp_path / "a.csv", index=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cs.CflstatWarning)
        data = cs.read(tmp_path / "a.csv")
    assert (data["iso"] == days).all()
    with pytest.raises(cs.CflstatError, match="dates stored as text"):
        cs.cfl("y ~ day", data)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "x,y\n", "no rows"),
        ("a.csv", "Title,,\n" + CLEAN, "skip="),
        ("a.csv", CLEAN + "Di,3", "cut short"),
        ("a.csv", CLEAN.replace("Ana", "Añá"), "encoding='latin-1'"),
        ("a.doc", CLEAN, "must end in"),
        *[
            (f"a.{kind}", CLEAN, "cannot be read")
            for kind in ("dta", "sav", "xlsx", "rds", "parquet")
        ],
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, text, message):
    with pytest.raises(cs.CflstatError, match=f"{name}.*{message}"):
        cs.read(saved(tmp_path, text, name, "latin-1"))


def test_a_truncated_stata_file_is_refused(tmp_path, small):
    small.to_stata(path := tmp_path / "data.dta")
    path.write_bytes(path.read_bytes()[:5_000])
    with pytest.raises(cs.CflstatError, match="cut short"):
        cs.read(path)
