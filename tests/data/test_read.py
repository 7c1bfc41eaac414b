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
        ("Pay survey,,\nWave 2\n" + CLEAN, {}),
        ("sep=;\n" + CLEAN.replace(",", ";"), {}),
        (CLEAN.replace("\nBo", "\r\n   \rBo"), {}),
        ('"name","age","pay"\n"Ana","31","1.5"\n"Bo","NA","20.25"\n"Cy","47","-3"\n', {}),
        (CLEAN.replace("NA", "-99.0"), {"missing": [-99, -9.5]}),
        (CLEAN.replace("NA", "1.5"), {"missing": {"age": 1.5}}),
        (CLEAN.replace(",", ":"), {"separator": ":"}),
        (CLEAN.replace("Bo", "\n,,\nBo") + "\n\n", {}),
        (CLEAN.replace("NA", "."), {}),
        (CLEAN.replace("NA", "-99"), {"missing": "-99"}),
        (CLEAN.replace("Ana", " Ana ").replace("age", " age"), {}),
    ],
)
def test_text_as_people_save_it(tmp_path, text, options):
    assert_clean(cs.read(saved(tmp_path, text), **options))


def test_a_link_is_read_by_its_own_ending(tmp_path):
    link = tmp_path / "data.csv"
    link.symlink_to(saved(tmp_path, CLEAN, name="blob"))
    assert_clean(cs.read(link))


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


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d-%b-%y"])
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


def test_every_row_and_every_cell_is_kept(tmp_path):
    text = (
        "id,t,T,job,country,code,seen,flag,day\n"
        '1200000000000000001,1,2,\'90s band,"NA",007,2020-01-02T03:04:05,TRUE,31-01-20\n'
        ',3,4,5" nails,NA,7,2020-01-02 03:04,FALSE,01-02-20\n'
        '1200000000000000002,5,6,farmers\',"a,\nb",10,,,01-03-20\n'
    )
    found = cs.read(saved(tmp_path, text))
    assert found["id"].dropna().to_list() == [1200000000000000001, 1200000000000000002]
    assert (found["t"].to_list(), found["T"].to_list()) == ([1, 3, 5], [2, 4, 6])
    assert found["job"].to_list() == ["'90s band", '5" nails', "farmers'"]
    assert found["country"].dropna().to_list() == ["NA", "a,\nb"]
    assert found["code"].to_list() == ["007", "7", "10"]
    assert found["seen"].dt.minute.dropna().to_list() == [4, 4]
    assert found["flag"].dropna().to_list() == [True, False]
    assert found["day"][0] == "31-01-20"


def test_write_table_keeps_its_header(r, tmp_path):
    r("write.table")(cs.to_r(TABLE), str(tmp_path / "a.txt"))
    assert_clean(cs.read(tmp_path / "a.txt").drop(columns="row.names"))


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_a_qualtrics_export(tmp_path, ending):
    table = TABLE.assign(ResponseId="R_1")
    rows = [["Your name", "How old\nare you?", "Pay, in $", "Response ID"]]
    if ending == "csv":
        rows.append([f'{{"ImportId":"QID{at}"}}' for at in range(4)])
    export = pd.concat([pd.DataFrame(rows, columns=table.columns), table.astype(object)])
    getattr(export, "to_csv" if ending == "csv" else "to_excel")(
        tmp_path / f"q.{ending}", index=False
    )
    found = cs.read(tmp_path / f"q.{ending}")
    assert_clean(found.drop(columns="ResponseId"))
    assert found.attrs["variable_labels"]["pay"] == "Pay, in $"


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize(("word", "summary"), [("Total", "sum"), ("Mean", "mean"), ("", "sum")])
def test_a_row_of_totals_is_no_person(tmp_path, small, ending, word, summary):
    people = small.reset_index()
    last = pd.DataFrame([{"index": word, **small.agg(summary)}])
    write = getattr(pd.concat([people, last]), "to_csv" if ending == "csv" else "to_excel")
    write(tmp_path / f"a.{ending}", index=False)
    with pytest.warns(cs.CflstatWarning, match="Row 301.*totals"):
        np.testing.assert_allclose(cs.read(tmp_path / f"a.{ending}").astype(float), people)


def test_a_firm_called_total_is_kept(tmp_path):
    assert len(cs.read(saved(tmp_path, CLEAN + "Di,5,1\nTotal,40,7\n"))) == 5


@pytest.mark.parametrize(
    ("text", "encoding", "advice", "options"),
    [
        (CLEAN, "utf-16", "'utf-16'", {"encoding": "utf-16"}),
        (CLEAN, "utf-16-le", "'utf-16'", {"encoding": "utf-16-le"}),
        ("Enquête\n" + CLEAN, "latin-1", "encoding='latin-1'", {"encoding": "latin-1"}),
        ("Pay in €\n" + CLEAN, "cp1252", "'cp1252'", {"encoding": "cp1252"}),
        ("Pay,2020,final\n\n" + CLEAN, "utf-8", "skip=2", {"skip": 2}),
        ("Pay survey, final\n" + CLEAN, "utf-8", "skip=1", {"skip": 1}),
        (
            CLEAN.replace("pay\n", "pay\n,years,euro\n"),
            "utf-8",
            "header_rows=2",
            {"header_rows": 2},
        ),
        (CLEAN.replace(",", "^"), "utf-8", "separator=", {"separator": "^"}),
    ],
)
def test_each_repair_that_a_refusal_advises_works(tmp_path, text, encoding, advice, options):
    path = saved(tmp_path, text, encoding=encoding)
    with pytest.raises(cs.CflstatError, match=advice):
        cs.read(path)
    assert_clean(cs.read(path, **options))


@pytest.mark.parametrize(
    ("text", "advice", "options", "shape"),
    [
        ("2019,2020\n1,2\n3,4\n", "header_rows=1", {"header_rows": 1}, (2, 2)),
        ("age\n1\n2\n", "separator=','", {"separator": ","}, (2, 1)),
    ],
)
def test_odd_headers_can_be_confirmed(tmp_path, text, advice, options, shape):
    with pytest.raises(cs.CflstatError, match=advice):
        cs.read(saved(tmp_path, text))
    assert cs.read(saved(tmp_path, text), **options).shape == shape


def test_each_repair_that_a_warning_advises_works(tmp_path):
    text = "id,pay\n" + "".join(f"{at},{at}.5\n" for at in range(20)) + "20,refused\n"
    with pytest.warns(cs.CflstatWarning, match="'refused'.*missing="):
        cs.read(saved(tmp_path, text))
    assert cs.read(saved(tmp_path, text), missing="refused")["pay"].sum() == 200


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN + "name,age,pay,wave\nDi,3,4,2\n", {}, "row of 4 fields.*'name,age,pay,wave'"),
        ('x,y,job\n1,2,"big\n3,4,b\n5,6,top"\n7,8,c\n', {}, "holds 2 further rows"),
        ("Ana,0.1257302,b\nBo,0.75,c\n", {}, "does not begin with the columns' names"),
        (CLEAN, {"table": "one"}, "table= does not apply"),
        (CLEAN, {"labels": False}, "labels= does not apply"),
        (CLEAN, {"missing": {"agee": 1}}, "Did you mean 'age'"),
        (CLEAN, {"encoding": "klingon"}, "not known"),
    ],
)
def test_what_would_lose_rows_or_be_ignored_is_refused(tmp_path, text, options, message):
    with pytest.raises(cs.CflstatError, match=message):
        cs.read(saved(tmp_path, text), **options)


@pytest.mark.parametrize(
    "spelling",
    ["%d/%m/%Y", "%m/%d/%Y %H:%M", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d%b%Y"],
)
def test_dates_that_have_one_reading_are_dates(tmp_path, spelling):
    days = pd.Series(pd.date_range("2020-01-01", periods=30, freq="9D")).mask(
        lambda d: d.index == 3
    )
    pd.DataFrame({"id": range(30), "day": days.dt.strftime(spelling)}).to_csv(tmp_path / "a.csv")
    assert cs.read(tmp_path / "a.csv")["day"].astype(days.dtype).equals(days)


def test_marks_for_thousands_are_never_guessed(tmp_path):
    path = saved(tmp_path, "id;pay\n1;1.200\n2;950\n3;12.500\n")
    with pytest.raises(cs.CflstatError, match="'1.200' in 'pay'.*decimal=','.*decimal='.'"):
        cs.read(path)
    assert cs.read(path, decimal=",")["pay"].to_list() == [1_200, 950, 12_500]
    assert cs.read(path, decimal=".")["pay"].to_list() == [1.2, 950, 12.5]
    path = saved(tmp_path, 'id,pay\n1,"1,200"\n2,950.5\n3,"12,500"\n')
    with pytest.warns(cs.CflstatWarning, match="thousands, with decimal='.'"):
        cs.read(path)
    assert cs.read(path, decimal=".")["pay"].to_list() == [1_200, 950.5, 12_500]
