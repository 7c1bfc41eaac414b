import json
import subprocess
import sys

import pandas as pd
import pytest

import cflstat as cs
from cflstat.cli import main


@pytest.fixture
def run(small, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    small.assign(note="=1+1").to_csv("data.csv", index=False)

    def run(line):
        return main(line.split()), *capsys.readouterr()

    return run


def test_analyze_gives_the_librarys_numbers_and_predict_its_labels(run):
    line = "analyze data.csv --formula y~x0+x1 --treatment d -k 2 --json --save fit --report r.html"
    status, out, _ = run(line)
    fit = cs.cfl("y ~ x0 + x1", data := cs.read("data.csv"), treatment="d", k=2)
    assert status == 0
    assert [row["estimate"] for row in json.loads(out)["effects"]] == list(fit.effects().estimate)
    assert run("predict data.csv --fit fit --output labels.csv")[0] == 0
    written = pd.read_csv("labels.csv")
    assert written["macrostate"].to_list() == fit.predict(data).to_list()
    assert set(written["note"]) == {"'=1+1"}


def test_match(run):
    line = "match data.csv --formula d~x0+x1 --replace --outcome y --json --report r.html"
    status, out, _ = run(f"{line} --output rows.parquet")
    match = cs.match("d ~ x0 + x1", cs.read("data.csv"), replace=True)
    assert status == 0
    assert json.loads(out)["effect"][0]["estimate"] == match.effect("y").estimate
    assert len(pd.read_parquet("rows.parquet")) == len(match.data)


def test_graphs(run):
    edges = json.loads(run("discover data.csv --columns x0 x2 y --json")[1])["edges"]
    assert [{edge["from"], edge["to"]} for edge in edges] == [{"x0", "y"}]
    assert "refute the graph? Yes" in run("graph-test data.csv --graph x0->d;y->d")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent.csv --formula y~x0", "does not exist"),
        ("data.csv --formula y~x9", "no column 'x9'"),
        ("data.csv --formula y~x0 --save ./data.csv", "would overwrite the input"),
        ("data.csv --formula y~x0 --save absent/fit", "absent"),
        ("data.csv --formula y~x0 --target effect", "with --treatment"),
    ],
)
def test_a_failure_is_one_line_and_damages_nothing(run, tmp_path, line, message):
    (tmp_path / "r.html").write_text("precious")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, out, error = run(f"analyze {line} --report r.html")
    assert (status, out, error.count("\n")) == (1, "", 1)
    assert message in error
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "cflstat", "analyze", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--formula" in done.stdout
    assert "numpy" not in done.stderr


def test_advice_names_no_flag_that_the_command_lacks(small, tmp_path, capsys):
    small.to_csv(data := tmp_path / "a.csv", index=False)
    fit = tmp_path / "fit.cfl"
    assert main(["analyze", str(data), "--formula", "y ~ I(x0 - min(x0))", "--save", str(fit)]) == 1
    cs.cfl("y ~ x0", small).save(fit, include_model=False)
    assert main(["predict", str(data), "--fit", str(fit)]) == 1
    errors = capsys.readouterr().err
    assert "number of your own" in errors
    assert "without its model" in errors
    assert "--" not in errors
